"""The protobuf trace, read back with Perfetto's own messages."""

import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl
import pytest
from conftest import RING, corpus, strict_json
from logwriter import SAMPLES, Log
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent

import profview

GPU = SAMPLES / "legion2603-circuit-gpu-4n"
TASKS = ("task", "gpu_task", "implicit_task", "external_thread")
CALLS = ("mapper", "runtime", "application", "async_effect")


@dataclass(eq=False)
class Slice:
    row: tuple
    name: str
    category: str
    arguments: dict
    parent: "Slice | None"
    start: int
    stop: int


class Reading:
    """A trace as Perfetto imports it. Whatever it would count as an error fails here."""

    def __init__(self, path):
        self.rows, self.slices, self.flows, self.counters = {}, [], [], defaultdict(list)
        events, stacks, tails = list(self._events(path)), defaultdict(list), {}
        for time, event, name, category, arguments in sorted(events, key=lambda one: one[0]):
            row, stack = self.rows[event.track_uuid], stacks[event.track_uuid]
            if event.type == TrackEvent.TYPE_COUNTER:
                self.counters[row[-1]].append((time, event.counter_value))
            elif event.type == TrackEvent.TYPE_SLICE_END:
                stack.pop().stop = time
            else:
                new = Slice(
                    row, name, category, arguments, stack[-1] if stack else None, time, time
                )
                self.slices.append(new)
                stack += [new] * (event.type == TrackEvent.TYPE_SLICE_BEGIN)
                self.flows += [(tails.pop(flow), new) for flow in event.terminating_flow_ids]
                assert tails.keys().isdisjoint(event.flow_ids)
                tails |= dict.fromkeys(event.flow_ids, new)
        assert not tails
        assert not any(stacks.values())

    def _events(self, path):
        sequences = {}
        for packet in packets(path.read_bytes()):
            if packet.sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
                sequences[packet.trusted_packet_sequence_id] = defaultdict(dict)
            if packet.HasField("track_descriptor"):
                track = packet.track_descriptor
                assert track.uuid not in self.rows
                above = self.rows[track.parent_uuid] if track.parent_uuid else ()
                self.rows[track.uuid] = (*above, track.name)
            if packet.HasField("track_event"):
                texts, event = sequences[packet.trusted_packet_sequence_id], packet.track_event
                for field, entries in packet.interned_data.ListFields():
                    for entry in entries:
                        text = entry.str.decode() if hasattr(entry, "str") else entry.name
                        texts[field.name][entry.iid] = text
                arguments = {
                    texts["debug_annotation_names"][one.name_iid]: (
                        texts["debug_annotation_string_values"][one.string_value_iid]
                        if one.string_value_iid
                        else getattr(one, one.WhichOneof("value"))
                    )
                    for one in event.debug_annotations
                }
                name = event.name_iid and texts["event_names"][event.name_iid]
                category = "".join(texts["event_categories"][iid] for iid in event.category_iids)
                yield packet.timestamp, event, name, category, arguments

    def of(self, *categories):
        return [one for one in self.slices if one.category in categories]

    def by_id(self, *categories):
        return {one.arguments["id"]: one for one in self.of(*categories)}


def packets(data):
    for packet in Trace.FromString(data).packet:
        if packet.compressed_packets:
            assert packet.ByteSize() < 512 << 10
            yield from packets(zlib.decompress(packet.compressed_packets))
        else:
            yield packet


@pytest.fixture
def trace(cli, tmp_path):
    def trace(*arguments):
        cli("export", *arguments, "--to", "perfetto", "-o", "run.pftrace", "-f")
        return Reading(tmp_path / "run.pftrace")

    return trace


def spans(slices):
    return {key: (one.start, one.stop) for key, one in slices.items()}


def table_spans(table, start="start_ns", stop="stop_ns"):
    return {key: (first, last) for key, first, last in table["id", start, stop].drop_nulls().rows()}


@pytest.mark.parametrize("folder", [GPU, RING, SAMPLES / "legate2606-mixed-1n"], ids=str)
def test_slices_and_counters_equal_the_tables(trace, folder):
    read, run = trace(folder), profview.load(folder, align_clocks=True)
    tasks, calls = read.by_id(*TASKS), read.by_id(*CALLS)
    assert spans(tasks) == table_spans(run.tasks)
    assert Counter(one.name for one in read.of(*TASKS)) == Counter(run.tasks["name"])
    assert spans(calls) == table_spans(run.calls)
    assert spans(read.by_id("meta", "message", "profiler")) == table_spans(run.meta_tasks)
    assert spans(read.by_id("copy", "reduction")) == table_spans(run.copies)
    assert spans(read.by_id("fill")) == table_spans(run.fills)
    for kinds, table in ((["copy", "reduction"], run.copies), (["instance"], run.instances)):
        sizes = {key: one.arguments["bytes"] for key, one in read.by_id(*kinds).items()}
        assert sizes == dict(table["id", "size_bytes"].rows())
    for name, peak in run.memories.filter(pl.col("peak_bytes") > 0)["name", "peak_bytes"].rows():
        assert max(level for _, level in read.counters[name]) == peak
    waited = sum(one.stop - one.start for one in read.of("wait"))
    assert waited == (run.waits["stop_ns"] - run.waits["start_ns"]).sum()


def root(one):
    return root(one.parent) if one.parent else one


def test_calls_nest_in_their_callers(trace):
    calls, run = trace(GPU).by_id(*CALLS), profview.load(GPU)
    callers = dict(run.calls["id", "caller"].drop_nulls().rows())
    assert len(callers) > 1000
    assert {key: root(calls[key]).arguments["id"] for key in callers} == callers
    assert any(one.parent and one.parent.category == "mapper" for one in calls.values())


def test_the_critical_path_comes_first_and_leads_to_its_items(trace):
    read, path = trace(GPU), profview.load(GPU, align_clocks=True).critical_path
    stretches = read.of("critical_path")
    assert list(read.rows.values())[1] == ("Run", "Critical path")
    assert [
        (one.arguments["kind"], one.start, one.stop, one.arguments["item"]) for one in stretches
    ] == path["kind", "start_ns", "stop_ns", "item"].rows()
    marked = {one.arguments["id"] for one in read.slices if "on_critical_path" in one.arguments}
    assert marked == set(path["item"])
    links = [(tail, head) for tail, head in read.flows if tail.category == "critical_path"]
    assert links
    assert all(tail.arguments["item"] == head.arguments["id"] for tail, head in links)


def test_messages_and_kernels_have_arrows(trace):
    read = trace(GPU)
    heads = {head: tail for tail, head in read.flows if tail.category != "critical_path"}
    kernels = read.of("kernels")
    assert len(kernels) == profview.load(GPU).tasks["gpu_start_ns"].count()
    hosts = read.by_id("gpu_task")
    for one in kernels:
        # The device's clock puts two of them before their task, and an arrow cannot point back.
        host = hosts[one.arguments["id"]]
        assert heads.get(one) is (host if host.start < one.start else None)
    messages = read.of("message")
    from_afar = [one for one in messages if one in heads and heads[one].row[1] != one.row[1]]
    assert len(from_afar) > len(messages) / 2


def test_arrows_lead_from_what_was_waited_for(trace, write):
    log = Log()
    log.add("EventMergerInfo", result=log.event(), performed=1)
    for number, name in enumerate(["main", "first", "second", "doubted"], 1):
        log.add("TaskKind", task_id=number, name=name)
    one, other, done = log.processor(0), log.processor(1), log.event()
    main = log.task(one, 10, 1000, waits=[(50, 610, 620, done)], task_id=1)["fevent"]
    first = log.task(other, 100, 200, task_id=2, create=20, creator=main)["fevent"]
    log.task(other, 300, 600, task_id=3, create=30, creator=main, critical=first, fevent=done)
    log.task(other, 700, 800, task_id=4, create=40, creator=main, critical=log.event())
    arrows = {
        (tail.name, tail.start, root(tail).name, head.name, head.start)
        for tail, head in trace(*write(log)).flows
        if tail.category != "critical_path"
    }
    assert arrows == {
        ("launch", 20, "main", "first", 100),
        ("first", 100, "first", "second", 300),
        ("second", 300, "second", "ready", 610),
    }


def test_what_does_not_nest_keeps_its_times(trace, write):
    log = Log()
    processor = log.processor()
    task = log.task(processor, 100, 900, waits=[(250, 450, 500)])
    log.task(processor, 260, 1200)
    for start, stop in [(200, 300), (280, 400), (600, 600)]:
        log.add("RuntimeCallInfo", start=start, stop=stop, proc_id=processor, fevent=task["fevent"])
    read = trace(*write(log))
    assert [(one.category, one.start, one.stop, bool(one.parent)) for one in read.slices] == [
        ("task", 100, 900, False),
        ("runtime", 200, 300, True),
        ("wait", 250, 300, True),
        ("task", 260, 1200, False),
        ("runtime", 280, 400, False),
        ("wait", 300, 450, True),
        ("wait", 450, 500, True),
        ("runtime", 600, 600, True),
    ]
    assert len({one.row for one in read.slices}) == 1


def test_a_window_holds_only_its_own_part(trace):
    read = trace(GPU, "--start-trim", "3.5s", "--stop-trim", "4.5s", "--nodes", "0,2")
    times = [time for one in read.slices for time in (one.start, one.stop)]
    times += [time for levels in read.counters.values() for time, _ in levels]
    assert (min(times), max(times)) == (35 * 10**8, 45 * 10**8)
    assert read.flows


@pytest.mark.parametrize("name", ["rmm/rmm-leak.dev0.csv", "nvidia-smi/leak.csv"])
def test_text_logs_are_counters(trace, name):
    read, run = trace(SAMPLES / name), profview.load(SAMPLES / name)
    peaks = {name: max(level for _, level in levels) for name, levels in read.counters.items()}
    assert peaks == dict(run.memories["name", "peak_bytes"].rows())
    assert len(read.of("allocation")) == len(run.instances)


def test_the_name_chooses_the_format_and_only_our_own_is_replaced(cli, tmp_path):
    def export(name, *flags, code=0):
        return cli("export", RING, "--to", "perfetto", "-o", name, *flags, code=code).stderr

    export("a.PFTRACE")
    first = next(packets((tmp_path / "a.PFTRACE").read_bytes())).trace_attributes.attribute[0]
    assert (first.key, first.string_value) == ("generator", "profview")
    assert "pass -f" in export("a.PFTRACE", code=2)
    (tmp_path / "a.PFTRACE").rename(tmp_path / "a.json")
    export("a.json", "-f")
    assert strict_json((tmp_path / "a.json").read_text())["traceEvents"]

    theirs = Trace()
    theirs.packet.add().track_descriptor.name = "generator profview"
    (tmp_path / "theirs.pftrace").write_bytes(theirs.SerializeToString())
    assert "not a trace that profview made" in export("theirs.pftrace", "-f", code=2)
    assert (tmp_path / "theirs.pftrace").read_bytes() == theirs.SerializeToString()


def test_the_large_run_takes_under_40_mb(cli, tmp_path):
    large = corpus("legion2603-circuit-gpu-4n-large")
    cli("export", large, "--to", "perfetto", "-o", "large.pftrace")
    assert 10**6 < (tmp_path / "large.pftrace").stat().st_size < 40 * 10**6
