"""Writes the logs of small programs, as plain Legion or as Legate would.

`python loops.py legion|legate STEPS FILE` writes a loop that leaks, for the benchmarks.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from logwriter import MIB, Log

TICK = 10**6
TASK, DISCARD = 1, 2
READ, WRITE = 1, 2


class Array(NamedTuple):
    tree: int
    field: int
    instance: dict


class Program:
    """One node of `app.py`, which launches a task every millisecond.

    Plain Legion destroys the instance of a dropped array. Legate logs a discard, and keeps the
    field with its instance for the next array of that size.
    """

    def __init__(self, legate=False, node=0, nodes=1, capacity=1024 * MIB):
        self.legate, self.log, self.now = legate, Log(node, nodes), TICK
        self.processor, self.memory = self.log.processor(), self.log.memory(capacity=capacity)
        self.log.add("OpDesc", kind=TASK, name="Task")
        self.log.add("OpDesc", kind=DISCARD, name="Discard")
        self.log.add("TaskKind", task_id=1, name="cupynumeric::UnaryOpTask" if legate else "step")
        self.top = self.log.operation(kind=TASK)
        self.trees, self.spare, self.alive = {}, defaultdict(list), {}

    def run(self, line, *reads, size=None):
        """A task that reads arrays and, given a size, writes a new one, which it returns."""
        op = self.log.operation(f"app.py:{line}", parent_id=self.top, kind=TASK)
        task = self.log.task(self.processor, self.now, self.now + TICK // 2, op_id=op, task_id=1)
        written = size and (self.spare[size].pop() if self.spare[size] else self._make(op, size))
        uses = [(array, READ) for array in reads] + [(written, WRITE)] * bool(written)
        for array, mode in uses:
            self.log.use(task, array.instance["inst_uid"], mode=mode, field=array.field)
        self.now += TICK
        return written

    def _make(self, op, size):
        tree = self.trees.setdefault(size, len(self.trees) + 1)
        uid = self.log.instance(self.memory, size, self.now, 0, op_id=op)
        self.alive[uid] = self.log.records[-1][1]
        array = Array(tree, self.log.serial(), self.alive[uid])
        self.log.add(
            "PhysicalInstRegionDesc", inst_uid=uid, ispace_id=tree, fspace_id=tree, tree_id=tree
        )
        self.log.add("PhysicalInstLayoutDesc", inst_uid=uid, field_id=array.field, fspace_id=tree)
        return array

    def drop(self, *arrays):
        for array in arrays:
            if self.legate:
                self.log.operation(parent_id=self.top, kind=DISCARD)
                self.spare[array.instance["size"]].append(array)
            else:
                self.alive.pop(array.instance["inst_uid"])["destroy"] = self.now - TICK // 4

    def __bytes__(self):
        for instance in self.alive.values():
            instance["destroy"] = self.now + TICK
        return bytes(self.log)


def loop(keeps, steps=40, size=MIB, **options):
    """Step `n` writes scratch at line 6, and keeps `keeps(n)` MiB from line 7, read at line 8.

    Returns the program and the arrays that it kept.
    """
    program, kept, scratch = Program(**options), [], None
    for step in range(steps):
        scratch, old = program.run(6, size=3 * size), scratch
        if old:
            program.drop(old)
        new = program.run(7, scratch, size=keeps(step) * size)
        if new:
            program.run(8, new)
            kept.append(new)
    return program, kept


if __name__ == "__main__":
    runtime, steps, path = sys.argv[1:]
    program, _ = loop(lambda _: 1, int(steps), size=4096, legate=runtime == "legate")
    Path(path).write_bytes(bytes(program))
