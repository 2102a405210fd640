"""Records that contradict each other, or lead nowhere."""

import random

import pytest
from conftest import codes, message
from logwriter import GPU, MIB, OLD, Log, event, mem, proc, simple
from polars.testing import assert_frame_equal

MARKUP = "</script><img src=x onerror=alert(1)>[bold red]'\"%{x}"
NASTY = f"={MARKUP}\x1b[31m\x9b".encode() + b"\xff"


def test_an_unlogged_instance_leaves_its_user_in_place(both):
    log = simple(0, 2)
    known = log.of("InstTimelineInfo")[0]["inst_uid"]
    log.add("MemDesc", mem_id=mem(1), kind=2, capacity=MIB)
    log.copy(10, 300, 400, {"src": mem(), "src_inst": event(90), "dst": mem(), "dst_inst": known})
    log.copy(
        20, 300, 400, {"src": mem(), "src_inst": known, "dst": mem(1), "dst_inst": event(91, 1)}
    )
    log.fill(30, 300, 400, mem(), event(92))
    log.use(log.of("TaskInfo")[0], event(93))
    run = both(log)
    assert run.copy_fields.select("src_match", "dst_match").rows() == [
        ("not_logged", "matched"),
        ("matched", "node_not_loaded"),
    ]
    assert run.fill_fields["dst_match"].item() == "not_logged"
    assert run.channels["bytes"].to_list() == [10, 30, 20]
    assert codes(run) == {
        "missing_nodes": 1,
        "unresolved_copy": 2,
        "unresolved_fill": 1,
        "unresolved_use": 1,
    }


def test_layouts_and_usage_without_a_timeline_are_still_alive(both):
    log = simple(finished=False)
    for field in (1, 2):
        log.add("PhysicalInstLayoutDesc", inst_uid=event(90), field_id=field)
    log.use(log.of("TaskInfo")[0], event(91))
    run = both(log)
    assert run.unfinished_instances.select("uid", "fields").rows() == [
        (event(90), "field 1, field 2"),
        (event(91), None),
    ]
    assert codes(run)["live_instances"] == 2
    assert run.memories["peak_is_lower_bound"].all()


def test_a_copy_takes_the_namesake_that_was_alive_in_its_memory(both):
    log = Log(like=OLD)
    near, far, uid = log.memory(0), log.memory(1), event(90)
    for memory, size, ready, destroy in (
        (near, 1, 0, 100),
        (far, 2, 0, 900),
        (near, 4, 200, 900),
        (near, 8, 250, 260),
    ):
        log.instance(memory, size, ready, destroy, inst_uid=uid)
    for start in (50, 300):
        log.copy(1, start, start + 1, {"src": near, "src_inst": uid, "dst": far, "dst_inst": uid})
    run = both(log)
    sizes = dict(run.instances.select("id", "size_bytes").rows())
    assert [
        (sizes[a], sizes[b])
        for a, b in run.copy_fields.select("src_instance", "dst_instance").rows()
    ] == [(1, 2), (4, 2)]
    assert codes(run) == {"shared_instance_uid": 4}


def test_a_copy_on_many_channels_counts_its_bytes_once(both):
    log = simple()
    a, b, c = mem(), log.memory(1), log.memory(2)
    log.copy(
        100, 0, 10, {"src": a, "dst": b}, {"src": a, "dst": b, "dst_fid": 1}, {"src": a, "dst": c}
    )
    log.copy(7, 0, 10, {"src": a, "dst": b, "indirect": 1}, {"src": a, "dst": b})
    log.copy(
        50,
        0,
        10,
        {"src": c, "indirect": 1},
        {"src": a, "dst": b},
        {"dst": c, "indirect": 1},
        {"src": a, "dst": b},
    )
    log.copy(3, 0, 10)
    run = both(log)
    assert dict(run.channels.select("name", "bytes").rows()) == {
        "node 0 system 0 → node 0 system 1": 66,
        "node 0 system 0 → node 0 system 2": 34,
        "node 0 gather-scatter": 7,
        "gather → node 0 system 1": 25,
        "node 0 system 0 → scatter": 25,
        "node 0 unplaced copies": 3,
    }
    assert run.summary()["counts"]["copy_bytes"] == 160


def test_bytes_over_a_static_capacity_are_never_clamped(both):
    log = simple()
    log.instance(mem(), 95 * MIB, 300, 400)
    run = both(log)
    assert run.memories.select("peak_bytes", "peak_utilization").row(0) == (96 * MIB, 1.5)
    assert "node 0 system 0 (0x1e00000000000000) by 32 MiB" in message(run, "over_capacity")


def test_an_instance_that_waits_for_space_occupies_from_ready(both):
    log = simple()
    log.instance(mem(), 64 * MIB, 1000, 2000, create=10)
    run = both(log)
    assert run.memories["peak_bytes"].item() == 64 * MIB
    assert run.instances["allocation_wait_ns"].to_list() == [0, 990]
    assert codes(run) == {}


def test_nothing_of_nothing_is_zero(both):
    log = Log()
    log.memory(0, capacity=0)
    log.processor()
    log.instance(log.memory(1, capacity=0), 0, 0, 0)
    log.instance(log.memory(2), MIB, 0, 0)
    log.copy(8, 0, 0, {"src": mem(0, 1), "dst": mem(0, 2)})
    run = both(log)
    assert run.memories.select("instances", "peak_bytes", "peak_utilization").rows() == [
        (0, 0, 0),
        (1, 0, 0),
        (1, 0, 0),
    ]
    assert len(run.instances) == 2


def test_what_is_never_described_is_unknown_not_zero(both):
    log = Log()
    log.task(proc(), 0, 10)
    log.instance(mem(), MIB, 0, 10)
    run = both(log)
    columns = ("kind", "capacity_model", "capacity_bytes", "peak_bytes", "peak_utilization")
    assert run.memories.select(columns).rows() == [("unknown", "unknown", None, MIB, None)]
    assert run.processors.select("kind", "busy_ns").rows() == [("unknown", 10)]
    assert codes(run) == {"undescribed_memory": 1, "undescribed_processor": 1}


def test_descriptors_may_repeat_and_come_in_any_order(both, load):
    log = simple()
    for task_id in (1, 2, 3):
        log.task(proc(), 0, 1, task_id=task_id, variant_id=1)
    log.add("TaskKind", task_id=1, name="first")
    log.add("TaskKind", task_id=1, name="final", overwrite=1)
    log.add("TaskKind", task_id=2, name="unnamed_task_2")
    log.add("TaskVariant", task_id=2, variant_id=1, name="variant")
    run = both(log)
    assert run.tasks["name"].to_list() == ["task 0", "final", "variant", "task 3"]
    items = [record for record in log.records[2:] if record[0].endswith("Info")]
    descriptors = [record for record in log.records[2:] if record not in items] * 2
    for seed in range(5):
        random.Random(seed).shuffle(descriptors)
        log.records[2:] = descriptors[:seed] + items + descriptors[seed:]
        again = load(log)
        assert codes(again) == {}
        for name in ("tasks", "memories", "processors"):
            assert_frame_equal(run.table(name), again.table(name))


def test_contradicting_descriptions_are_reported(both):
    log = simple()
    log.memory(capacity=2 * MIB)
    run = both(log)
    assert (run.memories["capacity_bytes"].item(), codes(run)) == (
        64 * MIB,
        {"conflicting_description": 1},
    )


def test_an_event_of_zero_is_none(both):
    log = simple()
    log.copy(8, 0, 1, {"src": mem(), "dst": mem()}, fevent=0, op_id=0)
    run = both(log)
    assert run.copies.select("fevent", "creator", "critical", "op_id", "unresolved").row(0) == (
        None,
        None,
        None,
        None,
        False,
    )
    assert run.copy_fields["src_match"].item() == "none"


def test_unset_and_reversed_gpu_times_leave_the_run_its_length(both):
    log = simple()
    for start, stop in ((-(2**63), -(2**63)), (500, 400)):
        log.task(
            log.processor(1, GPU), 10, 20, record="GPUTaskInfo", gpu_start=start, gpu_stop=stop
        )
    run = both(log)
    assert run.tasks.filter(kind="gpu_task")["gpu_duration_ns"].to_list() == [None, 0]
    assert (run.duration_ns, codes(run)) == (1000, {"gpu_times": 2})


def test_overlapping_work_is_busy_once(both):
    log = Log()
    for start in (0, 50):
        times = {"gpu_start": start + 100, "gpu_stop": start + 300}
        log.task(log.processor(0, GPU), start, start + 100, record="GPUTaskInfo", **times)
    assert both(log).processors.select("busy_ns", "device_busy_ns").row(0) == (150, 250)


def test_disordered_times_are_kept_and_flagged(both):
    log = Log()
    log.task(log.processor(), 500, 400, create=600)
    task = log.task(proc(), 100, 200, waits=[(150, 160, 170), (190, 195, 900)])
    log.add("RuntimeCallInfo", start=140, stop=160, proc_id=proc(), fevent=task["fevent"])
    log.instance(log.memory(), MIB, 300, 200)
    log.copy(8, 20, 10)
    run = both(log)
    assert run.tasks.select("create_ns", "duration_ns", "running_ns", "repaired").rows() == [
        (500, 0, 0, True),
        (100, 100, 70, False),
    ]
    assert run.waits.select("duration_ns", "repaired").rows() == [(20, False), (10, True)]
    assert run.calls["repaired"].item()
    assert run.memories.select("instances", "peak_bytes").row(0) == (1, 0)
    assert codes(run) == {"disordered_times": 3, "stray_wait": 1, "call_across_wait": 1}


def test_waits_and_fields_without_their_owner_are_kept(both):
    log = simple()
    log.add("TaskWaitInfo", op_id=99, wait_start=1, wait_ready=2, wait_end=3)
    log.add("CopyInstInfo", fevent=event(99), src=mem(), dst=mem())
    run = both(log)
    assert (run.waits["task"].to_list(), run.copy_fields["copy"].to_list()) == ([None], [None])
    assert codes(run) == {"orphan_record": 2}


def test_late_children_and_early_messages_load_and_skew_is_by_pair(both):
    logs = [simple(node, 3) for node in range(3)]
    logs[0].task(proc(), 950, 960, creator=logs[0].of("TaskInfo")[0]["fevent"])
    for sender, spawn in ((1, 700), (1, 530), (2, 450)):
        logs[0].task(proc(), 500, 510, record="MessageInfo", spawn=spawn, creator=event(5, sender))
    run = both(*logs)
    assert run.skew.rows() == [(1, 0, 2, 2, -200), (2, 0, 1, 0, 50)]
    assert codes(run) == {"late_child": 1, "clock_skew": 2}
    assert run.diagnostics.filter(code="clock_skew")["examples"].item().to_list() == [
        "node 1 to node 0"
    ]


def test_a_repeated_usage_counts_once(both):
    log = simple()
    uid, task = log.of("InstTimelineInfo")[0]["inst_uid"], log.of("TaskInfo")[0]
    for field in [1] * 5000 + [2, 1]:
        log.use(task, uid, field=field)
    assert codes(both(log)) == {"repeated_usage": 5000}


def test_the_unusual_is_ordinary(both):
    first, second = simple(0, 2), simple(1, 2)
    for task_id, name in ((1, "a"), (2, "b")):
        first.add("TaskVariant", task_id=task_id, variant_id=1, name=name)
        first.task(first.processor(1, kind=0), 0, 1, task_id=task_id, variant_id=1)
    second.instance(second.memory(1, kind=99), 8, 0, 1)
    second.add("IndexSpaceRectDesc", unique_id=1, dim=1, rem=-5)
    run = both(first, second)
    assert run.tasks.filter(variant_id=1)["variant"].to_list() == ["a", "b"]
    assert run.memories["kind"].to_list() == ["system", "system", "kind_99"]
    assert run.processors["kind"].to_list() == ["cpu", "external", "cpu"]
    assert codes(run) == {}


def nasty_log():
    log = simple()
    op = log.operation(NASTY)
    log.add("TaskKind", task_id=1, name=NASTY)
    log.task(proc(), 0, 2000, task_id=1, op_id=op)
    log.instance(mem(), MIB, 0, 2000, op_id=op)
    return log


@pytest.mark.parametrize("flags", [[], ["--archive"]])
def test_names_stay_text(both, cli, visit, tmp_path, flags):
    run = both(nasty_log())
    assert run.tasks["name"][1] == NASTY.decode(errors="replace")
    assert "<img" not in run._repr_html_() + run.findings._repr_html_()

    path = tmp_path / "<img src=x onerror=alert(1)>\x1b[2J.prof"
    path.write_bytes(bytes(nasty_log())[:-1])
    done = cli(path, "--details", *flags)
    assert f"={MARKUP}\\x1b[31m\\x9b" in done.stdout
    assert not {"\x1b", "\x9b"} & set(done.stdout + done.stderr)
    page = visit(tmp_path / ("profview-site/index.html" if flags else "profview.html"))
    page.click("[data-tab=details]")
    assert MARKUP in page.inner_text("#details")
    page.click("[data-tab=memory]")
    page.wait_for_selector(".figure .legend")
    assert page.locator("img").count() == 0
