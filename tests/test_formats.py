"""The decoder follows the header, and knows where a header and its bytes disagree."""

import pytest
from conftest import codes
from logwriter import MIB, NEW, OLD, Log, event, mem, proc, simple


def fields(log, record):
    return log.declared[record][1]


def is_whole(run):
    return run.files["status"].to_list() == ["ok"] and run.memories["peak_bytes"][0] == MIB


def test_a_newer_format_is_read_through_its_header(both):
    log = simple()
    log.opening = ["FileType: BinaryLegionProf v: 1099", "NotADeclaration {of any kind"]
    log.declared = {name: (70_000 - number, spec) for name, (number, spec) in log.declared.items()}
    log.declared["QuantumInfo"] = (0, [["spin", "qubit", "3"], ["label", "string", "-1"]])
    timeline = fields(log, "InstTimelineInfo")
    timeline.reverse()
    timeline.insert(2, ["note", "string", "-1"])
    timeline[timeline.index(["size", "unsigned long long", "8"])][2] = "4"
    fields(log, "TaskInfo").append(["energy", "unsigned __int128", "16"])
    log.records[3:3] = [("QuantumInfo", {"spin": 5, "label": "up"})] * 2
    run = both(log)
    assert is_whole(run)
    assert codes(run) == {"unknown_record": 2}
    assert run.files.select("format", "records").row(0) == (1099, len(log.records) + 1)
    assert run.tasks["running_ns"].item() == 800


def test_the_reduction_operator_follows_only_a_reducing_usage(load):
    log = Log()
    task = log.task(log.processor(), 1, 2)
    for mode in (1, 4, 7, 6):
        log.use(task, event(77), mode=mode, redop=9)
    log.instance(log.memory(), MIB, 1, 2, inst_uid=event(77))
    assert is_whole(load(log))


def test_23_03_has_hops_on_the_copy_and_rows_in_a_later_batch(load):
    log = simple(like=OLD)
    fields(log, "CopyInstInfo").remove(["num_hops", "unsigned", "4"])
    fields(log, "CopyInfo").append(["num_hops", "unsigned", "4"])
    copies = [log.copy(8 * hops, 1, 2, num_hops=hops) for hops in (1, 3)]
    for index, copy in enumerate(copies):
        log.add("CopyInstInfo", fevent=copy["fevent"], src=mem(), dst=log.memory(index + 1))
    assert load(log).copies.select("hops", "dst_memory").rows() == [
        (1, hex(mem(0, 1))),
        (3, hex(mem(0, 2))),
    ]


def test_fields_without_a_type_under_their_2023_names(load):
    log = simple(like=OLD)
    fields(log, "TaskInfo").extend([["provenance", "8"], ["finish_event", "8"]])
    log.of("TaskInfo")[0].update(provenance=event(5), finish_event=event(6))
    assert load(log).tasks.select("creator", "fevent").row(0) == (event(5), event(6))


def test_prealm_writes_other_fields_than_it_declares(load):
    log = Log()
    log.declared["SpawnInfo"] = (
        90,
        [["fevent", "unsigned long long", "8"], ["spawn", "timestamp_t", "8"]],
    )
    log.add("SpawnInfo", fevent=event(1), spawn=5)
    log.fill(64, 1, 2, log.memory(), log.instance(mem(), MIB, 1, 2), fill_expr=3)
    body = bytes(log).removeprefix(log.header())
    fields(log, "SpawnInfo").append(["create", "timestamp_t", "8"])
    fields(log, "FillInfo").remove(["collective", "unsigned", "4"])
    del log.declared["OperationInstance"], log.declared["MetaInfo"]
    run = load(log.header() + body)
    assert is_whole(run)
    assert run.fills["size_bytes"].to_list() == [64]


@pytest.mark.parametrize("like", [OLD, NEW])
def test_a_point_task_inherits_through_slices_on_other_nodes(load, like):
    first, second = Log(0, 2, like), Log(1, 2, like)
    launch = first.operation("/home/me/app.py:7" + ("$machine part" if like == OLD else ""))
    first.add("TaskKind", task_id=3, name="saxpy")
    first.add("SliceOwner", parent_id=launch, op_id=50)
    second.add("SliceOwner", parent_id=51, op_id=52)
    second.add("SliceOwner", parent_id=50, op_id=51)
    second.task(second.processor(), 1, 2, op_id=52, task_id=3)
    run = load(first, second)
    assert run.tasks.select("name", "source").row(0) == ("saxpy", "app.py:7")
    assert run.operations.filter(op_id=52).select("launch_op_id", "provenance").row(0) == (
        launch,
        "/home/me/app.py:7",
    )


def test_slices_that_own_each_other_end(load):
    log = simple()
    for child, parent in ((50, 51), (51, 50), (52, 52)):
        log.add("SliceOwner", parent_id=parent, op_id=child)
    assert {50, 51, 52} <= set(load(log).operations["op_id"])


def test_a_meta_wait_belongs_to_the_latest_task_with_its_key(load):
    log = simple()
    log.task(proc(), 0, 10, record="MetaInfo", op_id=9, lg_id=4)
    log.task(proc(), 20, 30, record="MessageInfo", op_id=9, lg_id=4)
    log.task(proc(), 40, 50, record="MetaInfo", op_id=9, lg_id=5)
    log.add("MetaWaitInfo", op_id=9, lg_id=4, wait_start=22, wait_ready=24, wait_end=27)
    run = load(log)
    assert run.meta_tasks["running_ns"].to_list() == [10, 5, 10]
    assert run.waits.select("task", "blocked_ns").rows() == [(run.meta_tasks["id"][1], 2)]
