"""Opens any Legion or Legate profile, and says what happened.

>>> run = profview.load("logs/*.prof")
>>> run.memories          # a polars DataFrame, like every table
>>> run.plot.overview()   # a plotly Figure

Importing this package imports neither polars nor plotly: each costs more than decoding two
million records, so they wait until a table or a plot is asked for. The API waits until it is first
used too, since the command needs none of it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from profview._core import VERSION as __version__
from profview.errors import (
    MixedRunsError,
    NothingReadableError,
    NotRecordedError,
    OutputError,
    ProfviewError,
    TooLargeError,
    UsageError,
)

if TYPE_CHECKING:
    from profview.api.diff import Diff, diff
    from profview.api.load import load
    from profview.api.run import Run
    from profview.api.scaling import Scaling, scaling
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'profview' has no attribute {name!r}")
        return getattr(import_module(f"profview.api.{name.lower()}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
