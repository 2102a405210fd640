"""`Run`: one run's tables, series over time, and plots."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from profview import _core, arguments
from profview.reporters import terms
from profview.reporters.summary import summary
from profview.tables import EVENT_TABLES, TABLE_KINDS, By, Tables, checked_bins, column_docs

if TYPE_CHECKING:
    import polars as pl

    from profview.api.plot import Plots
    from profview.reporters.html.notebook import Report, Timeline

Split = Literal["name", "source", "node", "mapper"]


def _frame(table: _core.Table) -> pl.DataFrame:
    import polars as pl

    return pl.DataFrame(table)


class _Table:
    """An attribute of `Run` that holds the table of the same name."""

    def __init__(self, kind: _core.TableKind) -> None:
        self._name = kind.name
        self.__doc__ = f"{kind.doc} `run.columns({kind.name!r})` explains each column."

    def __get__(self, run: Run | None, owner: type) -> _Table | pl.DataFrame:
        return self if run is None else run.table(self._name)


class Run:
    """The logs of one run, linked and measured. `profview.load` makes one.

    Every table is a polars DataFrame that is built on first use, and shares its memory with the
    Rust core. Each but `run` and `counts` is an attribute, such as `run.copies`. Times are integer
    nanoseconds from the start of the recorded job, or else of Legion, and unknown is null.
    """

    if TYPE_CHECKING:
        # The tables' attributes are added below, from the core's declarations.
        def __getattr__(self, name: str) -> pl.DataFrame: ...

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._frames: dict[str, pl.DataFrame] = {}

    @property
    def complete(self) -> bool:
        """False on evidence that records are missing; `diagnostics` then says which."""
        return bool(self._tables.row("run")["complete"])

    @property
    def ending(self) -> str:
        """How the job ended. If it ended badly, the first of `findings` says where and why.

        It is `finished`, `running`, `stopped`, `hang`, `crash`, `out_of_memory`, `killed` or
        `unknown`.
        """
        return str(self._tables.row("run")["ending"])

    @property
    def duration_ns(self) -> int | None:
        """The time from 0 to the latest timestamp, or the length of the chosen window.

        It is None only if no log has a clock.
        """
        duration: int | None = self._tables.row("run")["duration_ns"]
        return duration

    @property
    def table_names(self) -> list[str]:
        """The tables that every run has. The critical path's two are not among them."""
        return [name for name in TABLE_KINDS if name not in EVENT_TABLES]

    @property
    def plot(self) -> Plots:
        """Plotly figures: `run.plot.overview()`, `.memory()`, `.holders()` and more."""
        from profview.api.plot import Plots

        return Plots(self._tables)

    def table(self, name: str) -> pl.DataFrame:
        """The table called `name`."""
        from profview import frames

        if arguments.string("the table", name) not in self._frames:
            self._frames[name] = frames.frame(self._tables, name)
        frame = self._frames[name].clone()
        if name == "findings":
            # Only this object reads as text in a notebook. What a query makes of it is a table.
            vars(frame)["_repr_html_"] = self._findings_html
        return frame

    def _findings_html(self) -> str:
        from profview.reporters.html import notebook

        return notebook.findings(self._tables)

    def scan(self, name: str) -> pl.LazyFrame:
        """The table called `name`, as the start of a lazy query."""
        return self.table(name).lazy()

    def columns(self, name: str) -> dict[str, str]:
        """What each column of the table called `name` means."""
        return column_docs(name, self._tables[arguments.string("the table", name)])

    def summary(self) -> dict[str, Any]:
        """The main results, exactly as `profview --json` prints them."""
        return summary(self._tables)

    def memory_utilization(
        self, by: Literal["memory", "node", "kind"] = "memory", bins: int | None = None
    ) -> pl.DataFrame:
        """Live bytes over time, against capacity.

        Args:
            by: Each memory alone, or each kind's `static`, `dynamic` and `combined` series on
                every node or across the machine.
            bins: The number of equal bins, each with its time-weighted mean and its maximum. The
                default is one row for every exact step.
        """
        bins = None if bins is None else checked_bins(bins)
        return _frame(self._tables.profile.memory_utilization(arguments.string("by", by), bins))

    def holders(
        self,
        memory: str | None = None,
        *,
        by: By = "source",
        at: str | None = None,
        at_ns: int | None = None,
    ) -> pl.DataFrame:
        """Who holds live bytes, the largest first, with the columns of `peak_holders`.

        Instances with no region (futures, pools) are a group of their own. By `source` and `task`,
        so are those whose arrays the program has dropped: Legate's cache.

        Args:
            memory: An id or a name. The default is every memory.
            by: The `source` line or the `task` that wrote each instance last, the line that it
                was `created` for, its `region`, its `field` (each has an equal share) or its
                `size`. RMM's allocations go by `stream`, `thread` or `size`.
            at: The moment, such as "1.5s". The default is each memory's own peak.
            at_ns: The same in nanoseconds, as the tables give it.
        """
        memory = None if memory is None else arguments.string("memory", memory)
        memory = memory and terms.legions_memory(self._tables, memory)
        moment = arguments.time("at", at, at_ns)
        return _frame(self._tables.profile.holders(arguments.string("by", by), memory, moment))

    def processor_utilization(
        self, by: Literal["processor", "node", "kind"] = "processor", bins: int | None = None
    ) -> pl.DataFrame:
        """The share of processors that is busy, over time. A GPU has a host and a device side.

        Args:
            by: Each processor alone, or each kind on every node or across the machine.
            bins: As for `memory_utilization`.
        """
        bins = None if bins is None else checked_bins(bins)
        profile = self._tables.profile
        return _frame(profile.processor_utilization(arguments.string("by", by), bins, peaks=True))

    def channel_throughput(self, bins: int = 100) -> pl.DataFrame:
        """The bytes that each class of traffic moved in each of `bins` equal bins."""
        return _frame(self._tables.profile.channel_throughput(checked_bins(bins)))

    def statistics_by(self, by: Split) -> pl.DataFrame:
        """`statistics`, with its rows told apart otherwise.

        Args:
            by: By `name` alone, by `source` line instead, or by name and also by `node` or by
                each `mapper`'s processor, as `legion_prof statistics` does.
        """
        return _frame(self._tables.profile.statistics(arguments.string("by", by)))

    def what_if(
        self,
        *,
        faster: Mapping[str, float] | None = None,
        without: str | Iterable[str] = (),
        processors: str | None = None,
    ) -> pl.DataFrame:
        """How long the steps would take after a change, by a replay of the logged event graph.

        The result has one row, in which all the given changes are made together. With none given,
        it has a row for each that is worth trying, the largest gain first. Where the replay cannot
        tell, `predicted_ns` is null and `reason` says why.

        Args:
            faster: How many times as fast a task, a line, a function or `own_code` runs, as in
                `{"flux": 2, "heat.py:12": 4}`.
            without: Any of `waits`, `mapper` and `runtime`.
            processors: How many times as many processors each node has, as in "2x".

        Raises:
            UsageError: A name matches nothing. The message has the nearest names.
        """
        from profview.reporters import what_if

        change = what_if.Change.checked(faster, arguments.strings("without", without), processors)
        return _frame(what_if.predict(self._tables, change))

    def report(self, height: int = 680, *, plots: bool = True, timeline: bool = True) -> Report:
        """The whole of `profview.html`, for a notebook to show. It follows the notebook's theme.

        `run` by itself shows the same without the plots and the timeline, which keeps the notebook
        small.

        Args:
            height: In pixels.
            plots: Whether it has the plots over time, which add about 5 MB to the notebook.
            timeline: Whether it has the timeline, if that is under 25 MB.
        """
        from profview.reporters.html.notebook import Report

        return Report(self._tables, height, plots=plots, timeline=timeline)

    def timeline(
        self,
        height: int = 700,
        *,
        start: str | None = None,
        stop: str | None = None,
        start_ns: int | None = None,
        stop_ns: int | None = None,
        item: int | str | None = None,
    ) -> Timeline:
        """The site's timeline viewer, for a notebook to show. It follows the notebook's theme.

        The notebook stores the viewer's data, so it warns from 25 MB on. With a range or an item
        it reads the logs again, and holds only that range of time.

        Args:
            height: In pixels.
            start: The start of the range, such as "8s". The default is the run's.
            stop: Its end.
            start_ns: The same as `start` in nanoseconds, as the tables give it.
            stop_ns: The same as `stop`.
            item: The `id` of a task, call, copy or instance to select. Without a range, the
                timeline holds the item and the time around it.

        Raises:
            TooLargeError: The data is over 100 MiB, which a browser cannot show in a notebook.
        """
        from profview.reporters.html.notebook import Timeline

        first = arguments.time("start", start, start_ns)
        last = arguments.time("stop", stop, stop_ns)
        return Timeline(self._tables, height, first, last, item)

    def __repr__(self) -> str:
        from profview.reporters.overview import headline

        return f"<profview.Run: {headline(self._tables)}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """What an IPython that shows no HTML prints."""
        from profview.reporters.html import notebook

        return {"text/plain": notebook.first_screen(self._tables)}

    def _repr_html_(self) -> str:
        from profview.reporters.html import notebook

        return notebook.Report(self._tables)._repr_html_()


for _kind in TABLE_KINDS.values():
    if _kind.attribute:
        setattr(Run, _kind.name, _Table(_kind))
