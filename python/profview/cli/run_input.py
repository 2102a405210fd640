"""The run that a command line names, and how it is read."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from profview import units
from profview._core import SLOW_MESSAGE_NS
from profview.cli.printing import progress_bar, say
from profview.read.logs import open_run
from profview.read.options import GivenOptions
from profview.read.plan import DetailLevel
from profview.tables import Row, Tables


class SlowMessages(NamedTuple):
    """A warning is due if at least `share` of the messages take at least `latency_ns`."""

    latency_ns: int = SLOW_MESSAGE_NS
    share: float = 0.05

    def warning(self, messages: Row) -> str | None:
        """The warning, given the one row of `messages` for this latency."""
        if not messages["slow"] or messages["slow"] < self.share * messages["count"]:
            return None
        return (
            f"warning [slow_messages] {units.percent(messages['slow'] / messages['count'])} "
            "of the messages between nodes "
            f"took at least {units.duration(self.latency_ns)}, on aligned clocks. The network or "
            "the threads that serve it (`-ll:bgwork`) were overloaded, or ranks shared cores."
        )


class RunInput(NamedTuple):
    """The files of a run, and how to read them."""

    logs: Sequence[str]
    given_options: GivenOptions
    slow_messages: SlowMessages | None = None

    def read(self, level: DetailLevel = "metrics", modules: Sequence[str] = ()) -> Tables:
        """The run, with only the records that the command needs.

        Python is idle while the core works, so it imports the `modules` that will be needed next.
        """
        with progress_bar() as draw:
            return open_run(
                self.logs, self.given_options, level, draw, lambda: [*map(import_module, modules)]
            )

    def load(self, level: DetailLevel = "metrics", modules: Sequence[str] = ()) -> Tables:
        """`read`, and then `check_messages`."""
        tables = self.read(level, modules)
        self.check_messages(tables)
        return tables

    def check_messages(self, tables: Tables) -> None:
        """Warn of slow messages, if the user gave a threshold."""
        if slow := self.slow_messages:
            (messages,) = tables.profile.messages(slow.latency_ns)[0].rows()
            if warning := slow.warning(messages):
                say(warning)
