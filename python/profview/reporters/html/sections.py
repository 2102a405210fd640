"""What the pages show, and in which order. A new figure is one line in one of these lists."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from profview.reporters import details, overview, terms, threads
from profview.reporters.html import markup
from profview.reporters.html.evidence import Evidence
from profview.reporters.html.render import Html
from profview.reporters.memory import failure_holders, failures, variables
from profview.reporters.plots import (
    addresses,
    heatmap,
    holders,
    idle,
    lines,
    matrices,
    memory,
    path,
    timing,
)
from profview.reporters.plots import overview as overview_plot
from profview.reporters.plots.layout import Figure
from profview.tables import Row, Tables

_CAPACITY_MODELS = (
    "Static memory is a pool of fixed size. Dynamic memory is taken on demand, outside the pools. "
    "Its capacity is the most that it held, so its share does not tell how much room is left."
)
_MAX_THREADS, _MAX_STACKS, _MAX_FRAMES = 50, 4, 40
_MAX_VARIABLES = 8


class Section(NamedTuple):
    """A figure under a heading."""

    heading: str
    figure: Callable[[Tables], Figure]
    least_nodes: int = 0
    is_over_time: bool = False


LINES = [Section("What each line cost", lines.figure, least_nodes=1)]
_OVERVIEW = [
    Section("Fullest memories", memory.figure, is_over_time=True),
    Section("Overview", overview_plot.figure, least_nodes=1, is_over_time=True),
]
_DETAILS = [
    Section("Why processors were idle", idle.typical, least_nodes=1),
    Section("Nodes", heatmap.figure, least_nodes=2, is_over_time=True),
]
TIMING = [
    Section("Where the time went", timing.statistics),
    Section("Balance between nodes", timing.node_loads, least_nodes=2),
    Section("Copies between nodes", matrices.traffic, least_nodes=2),
    Section("Messages between nodes", matrices.latency, least_nodes=2),
    Section("Clocks", timing.clocks, least_nodes=2),
]
CRITICAL_PATH = [
    Section("Over time", path.over_time),
    Section("By source line", path.totals),
    Section("Waiting for a processor", path.waits),
]


def figures(tables: Tables, sections: Iterable[Section]) -> Iterator[Html]:
    """Those of `sections` that have something to show of this run."""
    for section in sections:
        if len(tables["nodes"]) >= section.least_nodes:
            drawn = section.figure(tables)
            yield from markup.figure(drawn, section.heading, is_over_time=section.is_over_time)


def _is_dynamic(tables: Tables, row: Row) -> bool:
    is_used = row["capacity_model"] == "dynamic" and bool(row["instances"])
    return is_used and terms.is_legions(tables, row)


def threads_at_the_end(tables: Tables) -> Iterator[Html]:
    """Where the threads of a job that hangs or did not finish were, and their stacks."""
    if stacks := threads.table_models(tables, _MAX_THREADS, _MAX_STACKS, _MAX_FRAMES):
        yield markup.table(stacks[0], "narrow")
        yield markup.side_by_side(stacks[1:])


def variable_tables(tables: Tables) -> list[Html]:
    """A recorded program's largest variables at the peak of each kind of memory."""
    return [markup.table(table_model) for table_model in variables(tables, _MAX_VARIABLES)]


def memory_tab(evidence: Evidence, *, plots: bool) -> Iterator[Html]:
    """What follows the peaks: who held the memory at each failure, and the memory over time."""
    tables = evidence.tables
    for row in failures(tables):
        if (table_model := failure_holders(tables, row, 10)).rows:
            yield markup.table(table_model, "narrow")
            if plots:
                yield from markup.figure(addresses.figure(tables, row["id"]))
    if plots:
        held = holders.draw(tables, evidence.held)
        yield from markup.figure(held, "Who holds the memory", is_over_time=True)
        yield from figures(tables, _OVERVIEW)


def details_tab(tables: Tables, *, plots: bool, is_thorough: bool) -> Iterator[Html]:
    """The summary's tables, the diagnostics, the figures on time and the long tables.

    The figures that need more passes over the logs are drawn only if the report `is_thorough`.
    """
    yield from map(markup.paragraph, overview.paragraphs(tables))
    yield from markup.diagnostics(tables.rows("diagnostics"))
    yield markup.side_by_side(overview.table_models(tables))
    if any(_is_dynamic(tables, row) for row in tables.rows("memory_overview")):
        yield markup.paragraph(_CAPACITY_MODELS)
    yield markup.long_tables(details.table_models(tables))
    if plots:
        yield from figures(tables, _DETAILS + TIMING * is_thorough)
