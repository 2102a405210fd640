"""Tells, for one thread, whether it has made progress since the last look.

CPU time does not tell: a rank that waits in MPI runs at full speed, and a slow job may sleep most
of the time. Nor does the stack: a healthy loop may be in the same `MPI_Allreduce` at every look.
What tells is the program's own state. A loop counts its steps somewhere, so the variables of the
program's frames change, while those of a call that is stuck stay as they are, bit for bit.

So a thread has made progress if its own frames or their variables have changed, if it has read or
written, if something has woken it from a wait without a timeout, or if it runs outside of any
function that waits. The exception to the last is a loop that only spins, in which each instruction
finds the same registers every time. Whatever is in doubt counts as progress.
"""

import re
import time
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress

from profview.record.threads import places, proc, samples, stack_changes
from profview.record.threads.activity import Activity
from profview.record.threads.native_stacks import (
    INSTRUCTION,
    IS_SUPPORTED,
    PRESERVED,
    STACK_POINTER,
    Frame,
    Memory,
    is_whole,
)
from profview.record.threads.places import Place, place_of
from profview.record.threads.python_stacks import PythonStack
from profview.record.threads.samples import Sample, Sampler

# A thread that is found blocked is sampled all the same, if it has used this share of a core. A
# loop of the program's that sleeps and asks again takes a few percent.
_BUSY_SHARE, _BUSY_LIBRARY_SHARE = 0.1, 0.02
# So many looks in a row may bring no news of a waiting thread, before it counts as working.
_MAX_SKIPPED = 3
# With no sample in this much CPU time, it works in the kernel.
_KERNEL_NS = 300_000_000
# A sleep that ends within this time is a pause in the program's work.
_PAUSE_SECONDS = 60
# Libraries wake their own threads through pipes and timers.
_SIGNALLING_BYTES = 4096
# A loop that spins is short.
_SPINNING_PLACES, _LOOP_BYTES = 64, 96
# Samples lack the registers of floating point, so a loop with such arithmetic may be at work.
_FLOATING_POINT = re.compile(
    rb"\x0f[\x51\x58\x59\x5c\x5e]|[\xc4\xc5]..?[\x51\x58\x59\x5c\x5e\x98-\xbf]|\x62[\xf1\xf2]",
    re.DOTALL,
)
# Adding a constant to each register that a call preserves, or subtracting one.
_COUNTING = {
    register: prefix + b"(\x83[%c%c]|\xff[%c%c])" % (0xC0 + low, 0xE8 + low, 0xC0 + low, 0xC8 + low)
    for register, prefix, low in (
        *((3, b"", 3), (6, b"", 5)),
        *((number, b"[\x41\x49]", number - 8) for number in range(12, 16)),
    )
}

NO_DEBUGGER, NO_SAMPLES, NO_PYTHON, NO_MACHINE = (
    "no_debugger",
    "no_samples",
    "no_python",
    "no_machine",
)


class _Repeats:
    """Finds out whether a running thread comes to the same places in the same state."""

    def __init__(self) -> None:
        self._states: dict[Hashable, Hashable] = {}

    def holds_for(self, seen: Iterable[tuple[Hashable, Hashable]]) -> bool:
        """Whether no place has had two states, and one has come up before."""
        has_repeated = False
        for place, state in seen:
            has_repeated |= place in self._states
            if (
                self._states.setdefault(place, state) != state
                or len(self._states) > _SPINNING_PLACES
            ):
                self._states.clear()
                return False
        return has_repeated


class Thread:
    """One thread of the job. Each look calls `measure`, and a little later `judge`."""

    def __init__(self, pid: int, tid: int, lacks: set[str]) -> None:
        self._pid, self.tid, self._lacks = pid, tid, lacks
        self.activity, self.place = Activity.WORKING, Place([], None, None, [], 0)
        self.since = self._measured = time.monotonic()
        """The first look that found it as it is."""
        self.cpu_share: float | None = None
        self._before = self._usage = proc.usage(pid, tid)
        self._is_new = self.has_run = True
        """Whether anything can have changed since the last look."""
        self._blocked: proc.Blocked | None = None
        self._has_timeout, self._was_blocked, self._skipped, self._misses = True, False, 0, 0
        self._state: Hashable = None
        self._sampler: Sampler | None = None
        self._sampled_from_ns = 0
        self._repeats = _Repeats()
        self._polls_network = self._has_interpreted = False

    @property
    def awaits_samples(self) -> bool:
        """Whether it is worth waiting a moment before `judge`."""
        is_running = self._usage.state == "R"
        return bool(self._sampler and is_running and self._sampler.count < samples.COUNT)

    @property
    def is_programs(self) -> bool:
        """False for the threads that libraries keep for themselves."""
        return self.tid == self._pid or bool(self.place.own or _own_state(self.place.python))

    def measure(self) -> None:
        """Read what it has used, and begin to sample it if it is busy. OSError if it is gone."""
        self._before, self._usage = self._usage, proc.usage(self._pid, self.tid)
        now, used = time.monotonic(), (self._usage.cpu_ns - self._before.cpu_ns) / 1e9
        self.cpu_share = None if self._is_new else used / (now - self._measured)
        self._measured = now
        is_settled = not self._is_new and self._blocked and self._usage.state != "R"
        self.has_run = not is_settled or self._usage != self._before
        if not self.has_run:
            return
        busy_share = _BUSY_SHARE if self.is_programs else _BUSY_LIBRARY_SHARE
        is_busy = (self.cpu_share or 0) >= busy_share
        self._blocked = None if is_busy else self._find_blocked()
        is_asking = self.activity in (Activity.POLLING, Activity.MPI) and self._was_blocked
        # On a busy host, a thread that wakes often is often found waiting for a core.
        self._skipped = self._skipped + 1 if is_asking and not (is_busy or self._blocked) else 0
        if self._blocked or 0 < self._skipped <= _MAX_SKIPPED:
            self.close()
        elif not self._sampler:
            self._sampled_from_ns = self._usage.cpu_ns
            try:
                self._sampler = Sampler(self.tid) if IS_SUPPORTED else None
            except OSError:
                # Either the system refuses, or the thread has just ended, and then this raises.
                if proc.usage(self._pid, self.tid).state in "ZX":
                    raise

    def _find_blocked(self) -> proc.Blocked | None:
        """A thread that sleeps and asks again is now and then caught awake, so this tries twice."""
        try:
            if not (found := proc.blocked(self._pid, self.tid)):
                time.sleep(0.002)
            return found or proc.blocked(self._pid, self.tid)
        except PermissionError:
            self._lacks.add(NO_DEBUGGER)
        return None if self._usage.state == "R" else proc.Blocked(Activity.BLOCKED, True, 0, 0)

    def judge(self, stacks: list[PythonStack], memory: Memory) -> None:
        """Bring `activity`, `place` and `since` up to date."""
        if self.has_run and not 0 < self._skipped <= _MAX_SKIPPED:
            self._was_blocked = bool(self._blocked)
            usual = Counter(stacks).most_common(1)[0][0] if stacks else None
            if self._blocked:
                has_moved = self._judge_blocked(self._blocked, usual, memory)
            else:
                has_moved = self._judge_running(stacks, usual, memory)
            allowed = 0 if self.is_programs else _SIGNALLING_BYTES
            if has_moved or self._usage.moved_bytes - self._before.moved_bytes > allowed:
                self.since = self._measured
        self._is_new = False

    def close(self) -> None:
        """Stop sampling it."""
        if self._sampler:
            self._sampler.finish()
        self._sampler = None

    def _judge_blocked(
        self, blocked: proc.Blocked, python: PythonStack | None, memory: Memory
    ) -> bool:
        registers = {STACK_POINTER: blocked.stack_pointer, INSTRUCTION: blocked.instruction}
        sample = Sample(registers, b"") if IS_SUPPORTED and blocked.instruction else None
        self.place = place_of(sample, python, memory)
        was_woken = not self._has_timeout and not self._polls_network
        was_woken &= self.is_programs or blocked.activity is Activity.LOCK
        self._has_timeout = blocked.may_time_out
        has_moved = self._changes_to(self._waiting_state(self.place)) or was_woken
        # With no stack at all, a main thread that wakes may as well be at work.
        has_moved |= self.tid == self._pid and not (self.place.native or python)
        wait = self.place.wait
        has_moved |= not (wait and wait.activity is Activity.MPI) and _may_count_unseen(self.place)
        if self._usage.state in "Tt":
            self.activity = Activity.SUSPENDED
        elif wait and wait.activity is not Activity.POLLING:
            self.activity = wait.activity
        elif blocked.sleep and not has_moved:
            self.activity = Activity.POLLING
        elif blocked.sleep and _seconds_left(blocked.sleep, memory) < _PAUSE_SECONDS:
            self.activity = Activity.PAUSING
        elif self._usage.state == "D" and blocked.activity is Activity.BLOCKED:
            self.activity = Activity.FILE
        elif blocked.activity is Activity.LOCK and blocked.may_time_out:
            self.activity = Activity.EVENT
        else:
            self.activity = blocked.activity
        return has_moved

    def _judge_running(
        self, stacks: list[PythonStack], python: PythonStack | None, memory: Memory
    ) -> bool:
        self._has_timeout = True
        if not self._sampler:
            return self._judge_without_samples(python, memory)
        if not self._sampler.count:
            is_in_kernel = self._usage.cpu_ns - self._sampled_from_ns > _KERNEL_NS
            if is_in_kernel or self.activity is Activity.WORKING:
                return self._works_at(place_of(None, python, memory))
            return False  # It has had no core, so there is no news.
        taken, self._sampler = self._sampler.finish(), None
        every = [(sample, place_of(sample, python, memory)) for sample in taken]
        # A stack cannot be followed from the kernel's clock, nor from some stubs.
        whole = [place for _, place in every if is_whole(place.native)]
        if not whole:
            if self.activity is Activity.MPI or self._polls_network:
                return False
            return self._works_at(every[-1][1] if every else self.place)
        if all(map(places.is_runtime_only, whole)) and self.tid != self._pid:
            self._polls_network |= any(map(places.asks_for_messages, whole))
            if self._polls_network:
                return self._polls_at(whole)
        # Legion waits without a core, so whoever runs in one of its waits is taking a backtrace.
        waiting = [
            each for each in whole if each.wait and each.wait.activity is not Activity.LEGION
        ]
        if any(place.wait and place.wait.returns_at_once for place in waiting):
            return self._asks_again_at(waiting[0], whole)
        if len(waiting) == len(whole):
            return self._waits_at(waiting)
        if self._spins(every, stacks):
            self.activity, self.place = Activity.POLLING, whole[0]
            return self._changes_to("spins")
        return self._works_at(next(place for place in whole if place not in waiting))

    def _judge_without_samples(self, python: PythonStack | None, memory: Memory) -> bool:
        found: list[Sample] = []
        if IS_SUPPORTED and self.tid == self._pid:
            with suppress(OSError):
                found = stack_changes.samples_of(self._pid, memory)
        seen = [place_of(sample, python, memory) for sample in found]
        if seen and all(place.wait and place.wait.activity is Activity.MPI for place in seen):
            self._misses = 0
            return self._waits_at(seen)
        # A thread that waits for a core changes nothing on its stack.
        if not seen and self.activity is Activity.MPI and self._misses < _MAX_SKIPPED:
            self._misses += 1
            return False
        self._lacks.add(NO_SAMPLES if IS_SUPPORTED else NO_MACHINE)
        return self._works_at(place_of(None, python, memory))

    def _works_at(self, place: Place) -> bool:
        self.activity, self.place, self._state = Activity.WORKING, place, None
        return True

    def _polls_at(self, seen: list[Place]) -> bool:
        """A thread of Realm's own asks for messages without end. It follows a GPU's work too."""
        on_gpu = [place for place in seen if place.wait and place.wait.activity is Activity.GPU]
        self.activity = Activity.GPU if on_gpu else Activity.NETWORK
        self.place = (on_gpu or [*filter(places.asks_for_messages, seen)] or seen)[0]
        return False

    def _asks_again_at(self, place: Place, seen: list[Place]) -> bool:
        """A loop around a function such as `MPI_Test`, of which some samples find the loop."""
        assert place.wait
        self.activity, self.place = place.wait.activity, place
        variables = _own_state(place.python, lines=False), place.variables, place.registers
        in_library = any(
            not each.wait and not each.own and not places.is_interpreting(each) for each in seen
        )
        return self._changes_to(variables) or in_library

    def _waits_at(self, seen: list[Place]) -> bool:
        assert seen[0].wait
        self.activity, self.place = seen[0].wait.activity, seen[0]
        changes = [self._changes_to(self._waiting_state(place)) for place in seen]
        return any(changes)

    def _waiting_state(self, place: Place) -> Hashable:
        python = _own_state(place.python)
        if not python and self.tid == self._pid:  # The whole program is installed.
            python = (place.python,)
        addresses = tuple(frame.address for frame in place.own)
        return python, addresses, place.variables, place.registers, place.sends

    def _changes_to(self, state: Hashable) -> bool:
        before, self._state = self._state, state
        return before != state and not (self._polls_network and not self.is_programs)

    def _spins(self, every: list[tuple[Sample, Place]], stacks: list[PythonStack]) -> bool:
        """A loop that reads the clock has a time limit, and its stacks cannot be followed."""
        if any(not place.native for _, place in every):
            return False
        if stacks and all(places.is_interpreting(place) for _, place in every):
            inner = (place.native[0].function for _, place in every)
            self._has_interpreted |= "_PyEval_EvalFrameDefault" in inner
            repeats = self._repeats.holds_for(stacks)
            self._has_interpreted &= repeats
            return self._has_interpreted
        if not all(
            place.own and place.own[0].module is place.native[0].module for _, place in every
        ):
            return False
        return not any(
            _FLOATING_POINT.search(_code_near(place.native[0])) for _, place in every
        ) and self._repeats.holds_for(
            (
                tuple(frame.address for frame in place.native),
                (*sample.registers.values(), place.variables),
            )
            for sample, place in every
        )


def _own_state(python: PythonStack | None, *, lines: bool = True) -> tuple[Hashable, ...]:
    """The program's own Python frames. Libraries count their retries, which is no progress."""
    frames = zip(*python, strict=True) if python else ()
    return tuple(
        (line if lines else line.function, variables)
        for line, variables in frames
        if places.is_own_file(line.file)
    )


def _code_near(frame: Frame) -> bytes:
    if not (rules := frame.module.at(frame.address)[0]):
        return b""
    start = max(frame.address - _LOOP_BYTES, rules.function.start)
    return frame.module.elf.code(
        start, min(frame.address + _LOOP_BYTES, rules.function.stop) - start
    )


def _may_count_unseen(place: Place) -> bool:
    """Of a blocked thread, only those registers are known that a library has put on the stack."""
    unseen = {*PRESERVED} - place.own[0].registers.keys() if place.own else ()
    return any(re.search(_COUNTING[register], _code_near(place.own[0])) for register in unseen)


def _seconds_left(sleep: proc.Sleep, memory: Memory) -> float:
    """At most."""
    with suppress(OSError):
        seconds = int.from_bytes(memory.read(sleep.address, 8), "little")
        return seconds - (0 if sleep.clock is None else time.clock_gettime(sleep.clock))
    return 0
