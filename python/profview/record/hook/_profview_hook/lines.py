"""Samples the line of its own code that the program's main thread is on."""

from __future__ import annotations

import _thread
import atexit
import gc
import os
import re
import sys
import threading
import time

from .own_code import is_installed
from .ranks import place

HEADER = b"first_ns,last_ns,samples,rank,line\n"
_PERIOD_SECONDS = 0.005
_FLUSH_NS = 500_000_000


def start(folder: str) -> None:
    """Sample until the program exits, into a file of this process's own."""
    rank, pid = place(os.environ)[0] or 0, os.getpid()
    path = os.path.join(folder, f"lines_{rank}_{os.uname().nodename}_{pid}.csv")
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    os.write(file, HEADER)
    sampler = _Sampler(file, rank)
    # Unlike a `threading.Thread`, the program does not see this one.
    _thread.start_new_thread(sampler.run, ())
    atexit.register(sampler.stop)


class _Sampler:
    def __init__(self, file: int, rank: int) -> None:
        self._file, self._rank, self._pid = file, rank, os.getpid()
        self._main = threading.main_thread().ident or 0
        self._directory = os.getcwd()
        # For each file of code: how a row names it, with %d for the line, or "" if it is not ours.
        self._cells: dict[str, str] = {}
        self._unknown = ""
        self._rows: list[str] = []
        self._line, self._first, self._last, self._samples = "", 0, 0, 0
        self._stopping = False
        self._running = _thread.allocate_lock()
        self._running.acquire()

    def stop(self) -> None:
        self._stopping = True
        if os.getpid() == self._pid:  # A forked child has no sampler.
            self._running.acquire(timeout=1)

    def run(self) -> None:
        try:
            flushed = time.time_ns()
            while not self._stopping:
                time.sleep(_PERIOD_SECONDS)
                line, now = self._look(), time.time_ns()
                if line != self._line or not self._samples:
                    self._end_row()
                    self._line, self._first = line, now
                self._last = now
                self._samples += 1
                if self._unknown:
                    self._cells[self._unknown] = self._cell(self._unknown)
                    self._unknown = ""
                if abs(now - flushed) > _FLUSH_NS:
                    self._flush()
                    flushed = now
            self._flush()
        except Exception as error:
            print(f"profview: warning: line samples end here: {error}", file=sys.stderr)
        finally:
            self._running.release()

    def _look(self) -> str:
        """The innermost line of the program's own, or "".

        The program's arrays must be freed on its own thread. So no collection may start here, and
        no frame is held across a system call, during which its function could return.
        """
        collects = gc.isenabled()
        gc.disable()
        try:
            frame = sys._current_frames().get(self._main)
            while frame:
                cell = self._cells.get(frame.f_code.co_filename)
                if cell is None:
                    self._unknown = frame.f_code.co_filename
                    break
                if cell:
                    return cell % frame.f_lineno if frame.f_lineno else ""
                frame = frame.f_back
            return ""
        finally:
            if collects:
                gc.enable()

    def _cell(self, name: str) -> str:
        path = os.path.normpath(os.path.join(self._directory, name))
        if is_installed(path) or not os.path.isfile(path):
            return ""
        cell = re.sub(r"[\x00-\x1f\x7f]", "?", path).replace("%", "%%") + ":%d"
        return '"' + cell.replace('"', '""') + '"' if "," in cell or '"' in cell else cell

    def _end_row(self) -> None:
        if self._line and self._samples:
            row = f"{self._first},{self._last},{self._samples},{self._rank},{self._line}\n"
            self._rows.append(row)
        self._samples = 0

    def _flush(self) -> None:
        self._end_row()
        data = "".join(self._rows).encode("utf-8", "replace")
        self._rows.clear()
        while data:
            data = data[os.write(self._file, data) :]
