"""`diff`: what changed between two runs."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

from profview.api.load import Paths, load
from profview.api.run import Run
from profview.errors import UsageError
from profview.tables import checked_bins
from profview.text import printable

if TYPE_CHECKING:
    import plotly.graph_objects as go
    import polars as pl

    from profview.reporters.diff_verdict import DiffVerdict


class Diff:
    """The changes from one run to another. `profview.diff` makes one."""

    def __init__(self, verdict: DiffVerdict) -> None:
        self._verdict = verdict

    @property
    def verdict(self) -> dict[str, Any]:
        """The `headline` and the figures behind it, exactly as `profview diff --json` has them."""
        return deepcopy(self._verdict.data())

    @property
    def findings(self) -> pl.DataFrame:
        """Each finding's `status`: "new", "fixed", "remains", "maybe_new" or "maybe_fixed".

        It also has `code`, `title`, `before_source`, `after_source`, `before_position` and
        `after_position` in each run's `findings`, and the `reason` for any doubt.
        """
        import polars as pl

        names = ["status", "code", "title", "before_source", "after_source"]
        schema = dict.fromkeys(names, pl.String()) | {"before_position": pl.Int64()}
        schema |= {"after_position": pl.Int64(), "reason": pl.String()}
        return pl.DataFrame(self.verdict["findings"], schema=schema)

    @property
    def lines(self) -> pl.DataFrame:
        """The lines whose cost changed, with `before_` and `after_` of `source`, `ns` and `text`.

        `edit` is as in `changes`. The costs are those of one step where `per_step` is true.
        """
        import polars as pl

        types = [pl.String] * 3 + [pl.Boolean] + [pl.Int64] * 2 + [pl.String] * 2
        names = ["before_source", "after_source", "edit", "per_step", "before_ns", "after_ns"]
        names += ["before_text", "after_text"]
        return pl.DataFrame(self._verdict.lines, schema=dict(zip(names, types, strict=True)))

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
        return pl.DataFrame(self._verdict.changes, schema=dict(zip(names, types, strict=True)))

    @property
    def wall_time(self) -> pl.DataFrame:
        """`part`, `working`, `before_ns`, `after_ns` and `change_ns`, for each part of a run.

        It is empty unless both runs are complete and have Legion's logs.
        """
        import polars as pl

        types = [pl.String, pl.Boolean] + [pl.Int64] * 3
        names = ["part", "working", "before_ns", "after_ns", "change_ns"]
        return pl.DataFrame(self._verdict.wall_time, schema=dict(zip(names, types, strict=True)))

    def plot(self) -> go.Figure:
        """The largest changes, each as a pair of bars. Bytes share one scale, and times another."""
        import plotly.graph_objects as go

        from profview.reporters.plots import changes

        return go.Figure(changes.figure(self._verdict.worded_changes))

    def curves(self, bins: int = 400) -> go.Figure:
        """Both runs' memories, processors and channels over time, aligned on the first step."""
        import plotly.graph_objects as go

        from profview.reporters.plots import curves

        before, after = self._verdict.runs
        return go.Figure(curves.figure(before, after, checked_bins(bins)))

    def steps(self, bins: int = 400) -> go.Figure:
        """The time of each step in both runs."""
        import plotly.graph_objects as go

        from profview.reporters.plots import changes

        return go.Figure(changes.steps(self._verdict.time, checked_bins(bins)))

    def __repr__(self) -> str:
        return f"<profview.Diff: {printable(self._verdict.headline)}>"

    def _repr_html_(self) -> str:
        from profview.reporters.html import diff_page, notebook

        return notebook.comparison(diff_page.verdict_markup(self._verdict))


def diff(before: Run | Paths, after: Run | Paths, **options: Any) -> Diff:
    """Compare two runs, of any versions of Legion and on any numbers of nodes.

    Args:
        before: A run, or what `load` takes: a directory, a file, a glob or a list of them.
        after: Another.
        options: How to read both, as for `load`: `nodes="0-3"`, `start="1.5s"`.
    """
    from profview.reporters.diff_verdict import DiffVerdict

    if options and (isinstance(before, Run) or isinstance(after, Run)):
        raise UsageError(f"a run is already read; pass {next(iter(options))} to `load` instead")
    old, new = (
        (run if isinstance(run, Run) else load(run, **options))._tables for run in (before, after)
    )
    return Diff(DiffVerdict(old, new))
