"""`diff`: what changed between two runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from profview.run import Run
from profview.tables import Row

if TYPE_CHECKING:
    import plotly.graph_objects as go
    import polars as pl


class Diff:
    """The changes from one run to another. `profview.diff` makes one."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows

    @property
    def changes(self) -> pl.DataFrame:
        """`what`, `name`, `unit`, `before`, `after`, `change` and `weight`, the largest first."""
        import polars as pl

        types = [pl.String] * 3 + [pl.Int64] * 3 + [pl.Float64]
        names = ["what", "name", "unit", "before", "after", "change", "weight"]
        return pl.DataFrame(self._rows, schema=dict(zip(names, types, strict=True)))

    def plot(self) -> go.Figure:
        """The largest changes, each as a pair of bars."""
        import plotly.graph_objects as go

        from profview.figures import changes

        return go.Figure(changes.figure(self._rows))

    def _repr_html_(self) -> str:
        from profview.report import timing
        from profview.site import markup

        return str(markup.table(timing.changes(self._rows, 15)))


def diff(before: Run, after: Run) -> Diff:
    """Compare two runs, of any versions of Legion and on any numbers of nodes."""
    from profview.report import comparison

    return Diff(comparison.changes(before._tables, after._tables))
