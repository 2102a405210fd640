"""The errors after which profview gives no result. A lesser problem is a diagnostic."""


class ProfviewError(Exception):
    """The base of profview's errors. The message is written for the user."""


class UsageError(ProfviewError, ValueError):
    """An argument makes no sense, or selects nothing."""


class NotRecordedError(ProfviewError):
    """The logs are of a format that does not record what was asked for."""


class NothingReadableError(ProfviewError):
    """No input holds a record. The message gives each file's reason."""


class MixedRunsError(ProfviewError):
    """The inputs are from more than one run. The message names the files that conflict."""


class TooLargeError(ProfviewError):
    """The logs need more memory than is available."""


class OutputError(ProfviewError):
    """An output cannot be written, or would replace something that profview did not make."""
