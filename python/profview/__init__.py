"""Opens any Legion or Legate profile, and says what happened.

>>> run = profview.load("logs/*.prof")
>>> run.memories          # a polars DataFrame, like every table
>>> run.plot.overview()   # a plotly Figure

Importing this package imports neither polars nor plotly: each costs more than decoding two
million records, so they wait until a table or a plot is asked for.
"""

from profview._core import VERSION as __version__
from profview.api.diff import Diff, diff
from profview.api.load import load
from profview.api.run import Run
from profview.api.scaling import Scaling, scaling
from profview.errors import (
    MixedRunsError,
    NothingReadableError,
    NotRecordedError,
    OutputError,
    ProfviewError,
    TooLargeError,
    UsageError,
)

__all__ = [
    "Diff",
    "MixedRunsError",
    "NotRecordedError",
    "NothingReadableError",
    "OutputError",
    "ProfviewError",
    "Run",
    "Scaling",
    "TooLargeError",
    "UsageError",
    "__version__",
    "diff",
    "load",
    "scaling",
]


def load_ipython_extension(shell: object) -> None:
    """Add `%%profview` to a notebook. `%load_ext profview` calls this."""
    from profview.api import magic

    magic.register(shell)
