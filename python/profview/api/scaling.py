"""`scaling`: one program on machines of different sizes."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

from profview.api.load import Paths, load
from profview.api.run import Run
from profview.errors import UsageError

if TYPE_CHECKING:
    import plotly.graph_objects as go
    import polars as pl

    from profview.reporters.scaling import Scaled


class Scaling:
    """How a program's steps scale. `profview.scaling` makes one."""

    def __init__(self, scaled: Scaled) -> None:
        self._scaled = scaled

    @property
    def mode(self) -> str:
        """`strong` if the problem is the same in every run, and `weak` if it grows with them."""
        return self._scaled.mode

    @property
    def reason(self) -> str:
        """Why that mode was taken."""
        return self._scaled.reason

    @property
    def runs(self) -> pl.DataFrame:
        """A row for each run, the smallest first.

        The columns are `run`, `nodes`, `processors`, their `kind`, `steps` (those after warm-up),
        `step_ns` (their mean), `ideal_step_ns`, and `speedup` and `efficiency` against the first.
        """
        import polars as pl

        return pl.DataFrame(self._scaled.runs, schema_overrides={"steps": pl.Int64})

    @property
    def parts(self) -> pl.DataFrame:
        """A row for each part of each `run`'s step, on its average processor.

        `state` is `busy` with a task's `name`, or `idle` with a cause's `name` and its main
        `place`. `step_ns` is its time, and `excess_ns` what that is above perfect scaling.
        """
        import polars as pl

        return pl.DataFrame(self._scaled.parts, schema_overrides={"place": pl.String})

    def plot(self) -> go.Figure:
        """The time per step and the efficiency, over the size of the machine."""
        import plotly.graph_objects as go

        from profview.reporters.plots import scaling

        return go.Figure(scaling.figure(self._scaled))

    def plot_parts(self) -> go.Figure:
        """The parts of each run's step, against perfect scaling."""
        import plotly.graph_objects as go

        from profview.reporters.plots import scaling

        return go.Figure(scaling.parts_figure(self._scaled))

    def __repr__(self) -> str:
        from profview.reporters import scaling_report

        return f"<profview.Scaling, {self.mode}: {scaling_report.verdict(self._scaled)}>"

    def _repr_html_(self) -> str:
        from profview.reporters import scaling_report as report
        from profview.reporters.html import markup

        sentences = f"{self.mode.title()} scaling. {self.reason} {report.verdict(self._scaled)}"
        shown = [report.runs_table(self._scaled), report.parts_table(self._scaled, 10)]
        tables = (markup.table(table_model) for table_model in shown if table_model.rows)
        return "".join([markup.paragraph(sentences), *tables])


def scaling(
    *runs: Run | Paths,
    mode: Literal["strong", "weak"] | None = None,
    by: Literal["processors", "nodes"] = "processors",
    **options: Any,
) -> Scaling:
    """Compare runs of one program on different numbers of processors or nodes.

    Args:
        runs: Two or more, or one list of them. Each is a run, or what `load` takes.
        mode: Whether the problem is the same in every run (`strong`), or grows with the machine
            (`weak`). By default the runs' work and data decide.
        by: What the size of a run is counted in.
        options: How to read each, as for `load`: `steps="10-20"`.
    """
    from profview.reporters import scaling as comparison

    if len(runs) == 1 and isinstance(runs[0], list | tuple):
        runs = tuple(runs[0])
    comparison.check_choices(len(runs), mode, by)
    if options and any(isinstance(run, Run) for run in runs):
        raise UsageError(f"a run is already read; pass {next(iter(options))} to `load` instead")
    measured = (
        comparison.measure(
            os.fsdecode(run) if isinstance(run, str | bytes | os.PathLike) else f"run {number}",
            (run if isinstance(run, Run) else load(run, **options))._tables,
        )
        for number, run in enumerate(runs, 1)
    )
    return Scaling(comparison.compare(measured, mode, by))
