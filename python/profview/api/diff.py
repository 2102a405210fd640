"""`diff`: what changed between two runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from profview.api.load import Paths, load
from profview.api.run import Run
from profview.errors import UsageError
from profview.tables import Row, Tables, checked_bins

if TYPE_CHECKING:
    import plotly.graph_objects as go
    import polars as pl


class Diff:
    """The changes from one run to another. `profview.diff` makes one."""

    def __init__(self, rows: list[Row], wall_time: Sequence[Row], runs: Sequence[Tables]) -> None:
        self._rows = rows
        self._wall_time = wall_time
        self._runs = runs

    @property
    def changes(self) -> pl.DataFrame:
        """`what`, `name`, `unit`, `before`, `after`, `change` and `weight`, the largest first.

        `before_name` and `after_name` are a line's name in each run, and `edit` is "moved",
        "rewritten", "added", "removed" or null.
        """
        import polars as pl

        types = [pl.String] * 3 + [pl.Int64] * 3 + [pl.Float64] + [pl.String] * 3
        names = ["what", "name", "unit", "before", "after", "change", "weight"]
        names += ["before_name", "after_name", "edit"]
        return pl.DataFrame(self._rows, schema=dict(zip(names, types, strict=True)))

    @property
    def wall_time(self) -> pl.DataFrame:
        """`part`, `working`, `before_ns`, `after_ns` and `change_ns`, for each part of a run.

        It is empty unless both runs are complete and have Legion's logs.
        """
        import polars as pl

        types = [pl.String, pl.Boolean] + [pl.Int64] * 3
        names = ["part", "working", "before_ns", "after_ns", "change_ns"]
        return pl.DataFrame(self._wall_time, schema=dict(zip(names, types, strict=True)))

    def plot(self) -> go.Figure:
        """The largest changes, each as a pair of bars. Bytes share one scale, and times another."""
        import plotly.graph_objects as go

        from profview.reporters.plots import changes

        return go.Figure(changes.figure(self._rows))

    def curves(self, bins: int = 400) -> go.Figure:
        """Both runs' memories, processors and channels over time, one laid over the other."""
        import plotly.graph_objects as go

        from profview.reporters.plots import curves

        before, after = self._runs
        return go.Figure(curves.figure(before, after, checked_bins(bins)))

    def _repr_html_(self) -> str:
        from profview.reporters import changes
        from profview.reporters.html import markup

        shown = [changes.largest(self._rows, 15, self._runs), changes.wall_time(self._wall_time)]
        tables = "".join(markup.table(table_model) for table_model in shown if table_model.rows)
        return tables or str(markup.paragraph("Nothing changed."))


def diff(before: Run | Paths, after: Run | Paths, **options: Any) -> Diff:
    """Compare two runs, of any versions of Legion and on any numbers of nodes.

    Args:
        before: A run, or what `load` takes: a directory, a file, a glob or a list of them.
        after: Another.
        options: How to read both, as for `load`: `nodes="0-3"`, `start="1.5s"`.
    """
    from profview.reporters import comparison

    if options and (isinstance(before, Run) or isinstance(after, Run)):
        raise UsageError(f"a run is already read; pass {next(iter(options))} to `load` instead")
    old, new = (
        (run if isinstance(run, Run) else load(run, **options))._tables for run in (before, after)
    )
    return Diff(comparison.changes(old, new), comparison.wall_time(old, new), (old, new))
