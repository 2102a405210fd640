"""Runs the core's tasks on a Dask cluster.

A task and its result are bytes that only the core understands. Only tasks, short results and the
shortest messages between nodes go through the scheduler. All large values go through files in
`.profview-work-*`, which is inside the shared folder or beside an export's output.
"""

import logging
import os
import weakref
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from profview import _core
from profview.errors import OutputError, ProfviewError, UsageError
from profview.output import drafts, files

CONNECT_SECONDS = 10


class _SchedulerGoneError(UsageError):
    pass


class Workers:
    """A client, and a folder of working files. Both last as long as a run needs this object."""

    def __init__(self, client: Any) -> None:
        """`client` is a Dask client, or a scheduler's address to connect to."""
        self._owned = ExitStack()
        weakref.finalize(self, self._owned.close)
        self.client = self._owned.enter_context(_connected(client))
        self.folder = ""
        # This turns false once the run is loaded. The core then does the tasks of a closed cluster.
        self.are_needed = True
        with self.as_output_error("the logs"):
            if not self.client.nthreads():
                logging.getLogger(__name__).warning(
                    "The cluster has no worker yet; waiting for one."
                )

    def work_in(self, parent: Path) -> None:
        """Keep the working files in a new folder under `parent`, which the workers share."""
        with files.as_output_error(parent):
            parent.mkdir(parents=True, exist_ok=True)
            folder = drafts.private_folder(parent.resolve(), ".profview-work-")
            self.folder = str(self._owned.enter_context(folder))

    def __call__(self, tasks: list[bytes]) -> list[bytes] | None:
        """The result of each task, or None for the core to do them itself."""
        if not os.path.isdir(self.folder):
            raise OutputError(f"the run's working files in {self.folder} are gone; load it again")
        if self.are_needed:
            return self._results(tasks)
        with suppress(_SchedulerGoneError), self.as_output_error("a node's log"):
            if self.client.status == "running" and self.client.nthreads():
                return self._results(tasks)
        return None

    def _results(self, tasks: list[bytes]) -> list[bytes]:
        futures = []
        try:
            with self.as_output_error("a node's log"):
                futures = self.client.map(
                    _work, tasks, folder=self.folder, version=_core.VERSION, pure=False
                )
                results: list[bytes] = self.client.gather(futures)
                return results
        finally:
            self.cancel(futures)

    def cancel(self, futures: list[Any]) -> None:
        """End the tasks that are still under way."""
        if self.client.status == "running" and not all(future.done() for future in futures):
            with suppress(OSError):
                self.client.cancel(futures)

    @contextmanager
    def as_output_error(self, what: str) -> Iterator[None]:
        """Turn the cluster's failures at `what` into our errors. A task raises those itself."""
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise ProfviewError(
                f"every worker that tried {what} died; give them more memory and run again"
            ) from None
        except Exception as error:
            is_lost = isinstance(error, OSError | CancelledError) or self.client.status != "running"
            if isinstance(error, ProfviewError) or not is_lost:
                raise
            raise _SchedulerGoneError(
                "the Dask scheduler is gone, or cancelled the work; start it and run again"
            ) from None


@contextmanager
def _connected(client: Any) -> Iterator[Any]:
    try:
        from distributed import Client
        from distributed.comm.addressing import resolve_address
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise UsageError("a cluster needs Dask: pip install distributed") from None
    if not isinstance(client, str):
        yield client
        return
    # Dask logs a lost connection with a traceback, and we have our own message.
    with silence_logging_cmgr(logging.CRITICAL + 1):
        try:
            # A client that fails to start is slow to go, and prints a traceback when it does.
            resolve_address(client)
            own = Client(client, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {client}: {error}") from None
        try:
            yield own
        finally:
            with suppress(OSError):
                own.close()  # type: ignore[no-untyped-call]


def _work(task: bytes, folder: str, version: str) -> bytes:
    """The workers' task. It only adds files, so one that is cut short can be done again."""
    if version != _core.VERSION:
        raise UsageError(f"a worker has profview {_core.VERSION}, and the driver has {version}")
    if not os.path.isdir(folder):
        raise OutputError(f"a worker cannot see {os.path.dirname(folder)}; it must be shared")
    return _core.work(folder, task)
