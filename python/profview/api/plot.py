"""`run.plot`: the report's figures as plotly objects."""

from collections.abc import Sequence
from typing import Literal

import plotly.graph_objects as go

from profview import arguments
from profview.reporters.plots import (
    addresses,
    heatmap,
    holders,
    idle,
    lines,
    matrices,
    memory,
    overview,
    path,
    steps,
    timing,
)
from profview.reporters.plots.layout import BINS
from profview.tables import By, Tables, checked_bins


class Plots:
    """Figures of one run. Their size depends on `bins`, never on the size of the log."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def overview(self, bins: int = BINS) -> go.Figure:
        """Processors, memories and channels on one time axis, static and dynamic memory apart."""
        return go.Figure(overview.figure(self._tables, checked_bins(bins)))

    def memory(self, memories: str | Sequence[str] | None = None, bins: int = BINS) -> go.Figure:
        """Live bytes of single memories against their capacities.

        Args:
            memories: Ids or names, as in `run.memories`. The default is the fullest of each kind.
            bins: Each bin is drawn at its maximum, so no peak is lost.
        """
        chosen = None if memories is None else arguments.strings("memories", memories)
        return go.Figure(memory.figure(self._tables, chosen, checked_bins(bins)))

    def heatmap(self, kind: str | None = None, bins: int = heatmap.BINS) -> go.Figure:
        """Utilization by node and time. Many nodes are drawn in bands, each at its extreme.

        Args:
            kind: A kind of processor or memory, such as "gpu" or "framebuffer". The default has
                a menu of them all.
            bins: The number of columns.
        """
        arguments.check_type("kind", kind, str, 'a name such as "gpu"')
        return go.Figure(heatmap.figure(self._tables, kind, checked_bins(bins)))

    def holders(
        self,
        memories: str | Sequence[str] | None = None,
        by: By = "source",
        bins: int = holders.BINS,
    ) -> go.Figure:
        """Live bytes stacked by source line, with lines at the held bytes and the capacity.

        Legate's cache is hatched. A dotted line is at the bytes that are still to be used.

        Args:
            memories: Ids or names. The default is those that leak, then the fullest.
            by: As for `Run.holders`.
            bins: Each bin is drawn at its fullest moment.
        """
        chosen = None if memories is None else arguments.strings("memories", memories)
        arguments.string("by", by)
        return go.Figure(holders.figure(self._tables, chosen, by, checked_bins(bins)))

    def address_space(self, failure: int | None = None) -> go.Figure:
        """The memory's address space when an allocation failed, beside the size of that allocation.

        Args:
            failure: The `failure` of an out-of-memory finding. The default is the first.
        """
        failure = None if failure is None else arguments.integer("failure", failure)
        return go.Figure(addresses.figure(self._tables, failure))

    def steps(self, bins: int = BINS) -> go.Figure:
        """The time of each step of the program's loop, with warm-up and the slow steps marked."""
        return go.Figure(steps.figure(self._tables, checked_bins(bins)))

    def idle(self, top: int = idle.TOP) -> go.Figure:
        """What the main kind of processor waited for most, with its efficiencies."""
        return go.Figure(idle.figure(self._tables, arguments.integer("top", top)))

    def lines(self, top: int = 15) -> go.Figure:
        """The costliest source lines, each split into work, stalls and the program's own code."""
        return go.Figure(lines.figure(self._tables, arguments.integer("top", top)))

    def statistics(self, by: Literal["name", "source"] = "name", top: int = 20) -> go.Figure:
        """The tasks and calls, or the source lines, that ran longest."""
        arguments.string("by", by)
        return go.Figure(timing.statistics(self._tables, by, arguments.integer("top", top)))

    def node_loads(self) -> go.Figure:
        """How long each node ran the application's tasks, against the mean."""
        return go.Figure(timing.node_loads(self._tables))

    def traffic(self) -> go.Figure:
        """The bytes copied from each node to each other."""
        return go.Figure(matrices.traffic(self._tables))

    def latency(self) -> go.Figure:
        """The median latency of messages from each node to each other, on aligned clocks."""
        return go.Figure(matrices.latency(self._tables))

    def clocks(self) -> go.Figure:
        """How far each node's clock was from the common one, at the start and at the end."""
        return go.Figure(timing.clocks(self._tables))

    def critical_path(self, bins: int = path.BINS) -> go.Figure:
        """What the critical path was doing, over time."""
        return go.Figure(path.over_time(self._tables, checked_bins(bins)))

    def critical_path_waits(self, top: int = 15) -> go.Figure:
        """The kinds of processor that the critical path waited for, and what ran there instead."""
        return go.Figure(path.waits(self._tables, arguments.integer("top", top)))

    def critical_path_totals(self, top: int = 15) -> go.Figure:
        """The source lines with the most time on the critical path."""
        return go.Figure(path.totals(self._tables, arguments.integer("top", top)))
