"""What the user allows a recording, and how its job ended."""

from typing import NamedTuple


class Limits(NamedTuple):
    """The options `--duration`, `--grace` and `--max-size`."""

    duration: float | None
    grace: float
    max_bytes: int | None


class JobExit(NamedTuple):
    """How a job ended."""

    code: int
    """Negative for a signal."""
    was_stopped: bool
    """Whether it was asked to end."""
    is_time_up: bool
    """Whether `--duration` did that."""
    stop_signal: int | None
    """The signal that did, otherwise."""
