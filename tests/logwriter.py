"""Writes and reads Legion logs in plain Python, sharing nothing with the product's decoder.

A new log takes its declarations from a real sample's header, so it is in a real format.
"""

import gzip
import re
from functools import cache
from pathlib import Path

SAMPLES = Path(__file__).parent.parent / "sample_logs"
NEW = "legion2603-ring-4n/prof_0.gz"
MID = "legate2507-leak-1n/legate_0.prof"
OLD = "legion2309-ring-4n/legate_0.prof"

GPU, CPU, UTILITY = 1, 2, 3
SYSTEM, FRAMEBUFFER, GPU_DYNAMIC = 2, 6, 14
MIB = 1 << 20


def mem(node=0, index=0):
    return 0x1E << 56 | node << 40 | index


def proc(node=0, index=0):
    return 0x1D << 56 | node << 40 | index


def event(index, node=0):
    return 1 << 63 | node << 47 | index << 20 | 1


@cache
def plain(sample):
    """A sample's uncompressed bytes."""
    return gzip.decompress((SAMPLES / sample).read_bytes())


class Log:
    """A header and a list of (name, fields) records. Fields that are left out are zero."""

    def __init__(self, node=0, nodes=1, like=NEW, finished=True):
        header = plain(like).split(b"\n\n", 1)[0].decode()
        self.opening = [line for line in header.split("\n") if "{id:" not in line]
        self.declared = {
            name: (int(number), [field.split(":") for field in fields.split(", ")])
            for name, number, fields in re.findall(r"(\w+) \{id:(\d+), (.*)\}", header)
        }
        self.node, self.records, self.finished, self._serial = node, [], finished, 0
        self.add("MachineDesc", node_id=node, num_nodes=nodes, hostname="host", process_id=1)
        self.add("MaxDimDesc", max_dim=3)

    @classmethod
    def read(cls, sample):
        """A sample's own records. `ends` has the offset after each."""
        log, data = cls(like=sample, finished=False), plain(sample)
        names = {number: name for name, (number, _) in log.declared.items()}
        log.records, log.ends, at, dimensions = [], [], data.index(b"\n\n") + 2, 0
        while at < len(data):
            name, values = names[int.from_bytes(data[at : at + 4], "little")], {}
            at += 4
            for field, label, width in log.declared[name][1]:
                if width == "-1":
                    values[field] = data[at : data.index(0, at)]
                    at += len(values[field]) + 1
                elif size := _size(field, label, int(width), values, dimensions):
                    raw = data[at : at + size]
                    signed = label in ("timestamp_t", "long long")
                    values[field] = (
                        raw if size > 8 else int.from_bytes(raw, "little", signed=signed)
                    )
                    at += size
            dimensions = values.get("max_dim", dimensions)
            log.records.append((name, values))
            log.ends.append(at)
        return log

    def of(self, record):
        return [values for name, values in self.records if name == record]

    def add(self, record, /, **values):
        self.records.append((record, values))
        return values

    def serial(self):
        self._serial += 1
        return self._serial + self.node * 1_000_000

    def event(self):
        return event(self.serial() % 1_000_000, self.node)

    def memory(self, index=0, capacity=64 * MIB, kind=SYSTEM):
        self.add("MemDesc", mem_id=mem(self.node, index), kind=kind, capacity=capacity)
        return mem(self.node, index)

    def processor(self, index=0, kind=CPU):
        self.add("ProcDesc", proc_id=proc(self.node, index), kind=kind)
        return proc(self.node, index)

    def operation(self, source=None, **values):
        """A new operation's id."""
        op = self.serial()
        if source and "Provenance" in self.declared:
            self.add("Provenance", provenance=op, prov=source)
            source = op
        self.add("OperationInstance", **{"op_id": op, "provenance": source or 0, **values})
        return op

    def instance(self, memory, size, ready, destroy, **values):
        """A new instance's uid."""
        times = {"create": ready, "ready": ready, "destroy": destroy}
        values = {"inst_uid": self.event(), "mem_id": memory, "size": size, **times, **values}
        return self.add("InstTimelineInfo", **values)["inst_uid"]

    def _item(self, record, start, stop, values):
        times = {"create": start, "ready": start, "start": start, "stop": stop}
        return self.add(
            record, **{"op_id": self.serial(), "fevent": self.event(), **times, **values}
        )

    def task(self, processor, start, stop, waits=(), record="TaskInfo", **values):
        task = self._item(record, start, stop, {"proc_id": processor, **values})
        kind = "MetaWaitInfo" if record in ("MetaInfo", "MessageInfo") else "TaskWaitInfo"
        for wait in waits:
            names = ("wait_start", "wait_ready", "wait_end", "wait_event")
            self.add(kind, **task, **dict(zip(names, wait, strict=False)))
        return task

    def copy(self, size, start, stop, *rows, **values):
        copy = self._item("CopyInfo", start, stop, {"size": size, **values})
        for row in rows:
            self.add("CopyInstInfo", fevent=copy["fevent"], **row)
        return copy

    def fill(self, size, start, stop, memory, instance, **values):
        fill = self._item("FillInfo", start, stop, {"size": size, **values})
        self.add("FillInstInfo", fevent=fill["fevent"], dst=memory, dst_inst=instance)
        return fill

    def use(self, task, instance, **values):
        access = {"start": task["start"], "stop": -1, "mode": 7, **values}
        self.add(
            "PhysicalInstanceUsage",
            inst_uid=instance,
            op_id=task["op_id"],
            fevent=task["fevent"],
            **access,
        )

    def header(self):
        declarations = [
            f"{name} {{id:{number}, {', '.join(map(':'.join, fields))}}}"
            for name, (number, fields) in self.declared.items()
        ]
        return "\n".join([*self.opening, *declarations, "", ""]).encode()

    def encode(self, name, values, dimensions=3):
        number, fields = self.declared[name]
        parts = [number.to_bytes(4, "little")]
        for field, *label, width in fields:
            value = values.get(field, 0)
            if width == "-1":
                parts.append((value.encode() if isinstance(value, str) else value or b"") + b"\0")
            elif size := _size(field, "".join(label), int(width), values, dimensions):
                parts.append(
                    value
                    if isinstance(value, bytes)
                    else (value % 256**size).to_bytes(size, "little")
                )
        return b"".join(parts)

    def __bytes__(self):
        shutdown = [("CalibrationErr", {})] * (self.finished and "CalibrationErr" in self.declared)
        dimensions = min(next((row["max_dim"] for row in self.of("MaxDimDesc")), 3), 99)
        records = (self.encode(*record, dimensions) for record in self.records + shutdown)
        return self.header() + b"".join(records)


def _size(field, label, width, earlier, dimensions):
    if field == "redop" and earlier.get("mode", 0) != 4:
        return 0
    counts = {"point": dimensions, "array": 2 * dimensions, "uuid": earlier.get("uuid_size", 0)}
    return width * counts.get(label, 1)


def simple(node=0, nodes=1, **options):
    """A healthy log: one task from 100 to 900 ns, and one MiB held from 200 to 1,000 ns."""
    log = Log(node, nodes, **options)
    log.task(log.processor(), 100, 900)
    log.instance(log.memory(), MIB, 200, 1000)
    return log
