"""The leak rule: on real runs, and on written logs of plain Legion and of Legate."""

import html
import json
import re

import polars as pl
import pytest
from conftest import CASES, case, corpus
from logwriter import MIB, SAMPLES
from loops import Program, loop

import profview

EITHER = pytest.mark.parametrize("legate", [False, True], ids=["legion", "legate"])


def about_memory(run):
    codes = ["leak", "growth", "cache", "out_of_memory"]
    return run.findings.filter(pl.col("code").is_in(codes)).to_dicts()


@pytest.mark.parametrize("name", ["legate2507-leak-1n", "legate2606-leak-1n"])
def test_a_leak_is_blamed_on_the_line_that_wrote_last(name):
    run = profview.load(SAMPLES / name)
    (leak,) = about_memory(run)
    assert (leak["code"], leak["source"], leak["confidence"]) == ("leak", "leak.py:12", "high")
    assert leak["bytes"] == 80 * MIB
    room = run.memory_needs.filter(memory=leak["memory"])["headroom_bytes"].item()
    assert leak["time_to_full_ns"] == pytest.approx(1e9 * room / leak["bytes_per_second"], rel=0.1)
    assert run.holders(leak["memory"])["holder"][0] == "leak.py:12"
    assert run.holders(leak["memory"], by="created")["holder"][0] == "leak.py:11"


def test_the_last_reader_is_named_and_not_blamed():
    run = profview.load(SAMPLES / "legate2507-closure-1n" / "legate_0.prof")
    (leak,) = about_memory(run)
    assert leak["source"] == run.holders(leak["memory"])["holder"][0] == "m_closure.py:12"
    assert "m_closure.py:14 reads each of them last" in leak["message"]
    assert run.growth.filter(verdict="leak")["last_read_source"].item() == "m_closure.py:14"
    assert (run.instances["last_write_source"] == "m_closure.py:12").sum() >= leak["steps"]


HEALTHY = ("mended", "heat", "mixed", "ring", "circuit", "allreduce", "deque")


@pytest.mark.parametrize(
    "name", sorted(path.name for path in SAMPLES.iterdir() if any(w in path.name for w in HEALTHY))
)
def test_a_healthy_run_has_no_finding_about_memory_but_its_cache(name):
    assert {row["code"] for row in about_memory(profview.load(SAMPLES / name))} <= {"cache"}


@pytest.mark.parametrize(
    "name",
    [
        "legate2606-heat-1n",
        "legate2507-mixed-2n",
        "legion2603-circuit-gpu-4n-large",
        "public-cunumeric-gpu-2n",
    ],
)
def test_a_larger_healthy_run_has_no_leak(name):
    assert "leak" not in profview.load(corpus(name)).findings["code"]


@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in CASES.glob("leaks/*/truth.json")) if CASES else []
)
def test_a_case_gets_its_verdict_with_and_without_legates_log(name):
    folder = case(f"leaks/{name}")
    truth = json.loads((folder / "truth.json").read_text())
    codes = ["leak", "growth"] if truth.get("or_growth") else ["leak"]
    for logs in {(), tuple(truth.get("legate_logs", ()))}:
        run = profview.load([folder / file for file in (*truth["args"], *logs)])
        named = {row["source"] for row in about_memory(run) if row["code"] in codes}
        assert named <= set().union(*truth["leaks"]), logs
        assert all(named & set(lines) for lines in truth["leaks"]), logs
        assert "unused_legate_log" not in run.diagnostics["code"]


@pytest.mark.parametrize(
    ("legate", "evidence", "confidence"), [(False, "uses", "medium"), (True, "arrays", "high")]
)
def test_only_logged_drops_earn_high_confidence(load, legate, evidence, confidence):
    run = load(loop(lambda _: 1, legate=legate)[0])
    verdicts = run.growth.filter(verdict="leak")
    assert verdicts["source", "last_read_source", "evidence", "confidence", "bytes"].rows() == [
        ("app.py:7", "app.py:8", evidence, confidence, 40 * MIB)
    ]


def test_one_line_on_many_nodes_is_one_finding_with_the_fastest_rate(load):
    run = load(*(loop(lambda _, n=n: n + 1, node=n, nodes=3)[0] for n in range(3)))
    (leak,) = about_memory(run)
    assert (leak["source"], leak["count"], leak["node"]) == ("app.py:7", 3, 2)
    assert leak["bytes_per_second"] == pytest.approx(1000 * MIB, rel=0.01)
    assert (leak["bytes"], leak["steps"]) == (120 * MIB, 40)


@EITHER
@pytest.mark.parametrize(
    "keeps",
    [lambda n: int(n < 15), lambda n: 20 * (n == 30), lambda n: 10 * (n % 13 == 12)],
    ids=["warm-up", "one burst", "three bursts"],
)
def test_growth_that_stops_or_has_few_steps_is_no_leak(load, keeps, legate):
    run = load(loop(keeps, legate=legate)[0])
    line = run.growth.filter(source="app.py:7").row(0, named=True)
    assert line["verdict"] != "leak"
    assert line["bytes"] == sum(map(keeps, range(40))) * MIB
    assert run.growth["time_to_full_ns"].is_null().all()


@EITHER
def test_a_leak_has_a_rate_for_each_step_and_the_step_that_fills_the_memory(load, legate):
    (leak,) = about_memory(load(loop(lambda _: 2, legate=legate, capacity=200 * MIB)[0]))
    # Beside 2 MiB from each step there are two scratch arrays of 3 MiB.
    assert (leak["bytes"], leak["bytes_per_step"]) == (80 * MIB, 2 * MIB)
    assert leak["full_at_step"] == pytest.approx((200 - 6) / 2, abs=1)
    assert "in 40 steps, at 2 MiB a step" in leak["message"]


def test_two_leaks_fill_their_memory_together(load):
    program = Program(legate=True, capacity=300 * MIB)
    for _ in range(20):
        program.run(5, program.run(4, size=MIB), size=2 * MIB)
    leaks = about_memory(load(program))
    assert [row["bytes_per_step"] for row in leaks] == [2 * MIB, MIB]
    assert [row["full_at_step"] for row in leaks] == pytest.approx([100, 100], abs=1)


def test_a_leak_in_the_batches_of_a_few_epochs_is_found(load):
    program = Program(legate=True)
    for _ in range(3):
        program.run(2)
        for _ in range(20):
            program.run(5, program.run(4, size=MIB))
        program.run(7)
    run = load(program)
    assert len(run.steps) == 3
    assert [(row["code"], row["steps"]) for row in about_memory(run)] == [("leak", 60)]


def test_a_leak_has_the_same_size_in_its_finding_its_holders_and_its_line(cli):
    folder = SAMPLES / "legate2606-leak-1n"
    shown = cli("memory", folder).stdout
    assert "leak.py:12 writes 80 MiB" in shown
    assert re.search(r"^leak.py:12 +80 MiB", shown, re.MULTILINE)
    assert profview.load(folder).lines.filter(source="leak.py:12")["held_bytes"].item() == 80 * MIB


@pytest.mark.parametrize(
    "files", [["public/mandellong"], ["legate/sieve-healthy", "legate_0.prof.gz"]], ids=str
)
def test_a_masked_update_holds_only_its_own_arrays(files):
    folder = case(files[0])
    run = profview.load(folder / (files[1] if files[1:] else "run"))
    assert "leak" not in run.findings["code"]
    assert run.arrays.filter(state="held")["bytes"].sum() < 20 * MIB


def test_a_leak_is_never_larger_than_the_memory_that_it_filled():
    (leak,) = (
        profview.load(case("gpu/leak-frames-oom") / "run").growth.filter(verdict="leak").to_dicts()
    )
    assert leak["bytes"] <= 8000 * MIB
    assert leak["bytes_per_step"] == pytest.approx(160e6, rel=0.02)
    assert leak["bytes_per_second"] is None


def test_a_process_that_leaks_on_a_gpu_is_one_finding():
    (leak,) = about_memory(profview.load(case("gpu/torch-leak") / "run"))
    assert "pid 4287" in leak["memory_name"]
    assert "fills all 140 GiB" in leak["message"]


@EITHER
def test_a_history_that_is_read_at_the_end_is_growth(load, legate):
    program, kept = loop(lambda _: 1, legate=legate)
    program.run(9, *kept)
    (found,) = about_memory(load(program))
    assert (found["code"], found["source"]) == ("growth", "app.py:7")
    assert "app.py:9 reads it later" in found["message"]


def dropped_later(legate):
    program, kept = loop(lambda _: 1, legate=legate)
    program.drop(*kept)
    for _ in range(20):
        program.run(9)
    return program


@EITHER
def test_a_pile_that_is_dropped_later_is_growth(load, legate):
    found = about_memory(load(dropped_later(legate)))[0]
    assert (found["code"], found["source"]) == ("growth", "app.py:7")
    assert "dropped later" in found["message"]


def test_a_pile_that_is_dropped_at_once_is_no_growing_cache(load):
    assert "cache" not in load(dropped_later(legate=True)).findings["code"]


@EITHER
def test_one_array_that_keeps_growing_is_growth(load, legate):
    program = Program(legate)
    whole = program.run(3, size=MIB)
    for step in range(2, 30):
        whole, old = program.run(5, whole, size=step * MIB), whole
        program.drop(old)
    (found,) = (row for row in about_memory(load(program)) if row["code"] != "cache")
    assert (found["code"], found["source"]) == ("growth", "app.py:5")
    assert "grows one array" in found["message"]


def ever_new_shapes():
    """Forty arrays of about 2 MiB, each dropped before the next is made."""
    program = Program(legate=True, capacity=128 * MIB)
    for step in range(40):
        array = program.run(4, size=2 * MIB - 8 * step)
        program.run(5, array)
        program.drop(array)
    program.run(6)
    return program


def test_dropped_arrays_are_legates_cache_and_trip_no_gate(write, cli):
    paths = write(ever_new_shapes())
    run = profview.load(paths)
    assert [(row["code"], row["source"]) for row in about_memory(run)] == [("cache", None)]
    needs = run.memory_needs.row(0, named=True)
    assert (needs["held_peak_bytes"], needs["headroom_bytes"]) == (2 * MIB, 126 * MIB)
    assert needs["cached_peak_bytes"] == needs["peak_bytes"] > 79 * MIB
    shown = cli("memory", *paths, "--fail-on", "leak").stdout
    assert "No leak" in shown
    row = shown.split("Headroom")[1].splitlines()[1]
    assert row.split()[2:] == ["80", "MiB", "2", "MiB", "80", "MiB", "128", "MiB", "126", "MiB"]
    cli(*paths, "--fail-on", "cache", code=2)
    cli(*paths, "--max-memory", "10%")
    assert "held 2 MiB" in cli(*paths, "--max-memory", "1MiB", code=1).stderr


def test_inferred_drops_give_no_all_clear(cli):
    files = [case("leaks/adaptive") / name for name in ("legate_0.prof.gz", "legate_0.log.gz")]
    inferred, logged = cli("memory", files[0]).stdout, cli("memory", *files).stdout
    assert "cannot rule out a leak" in inferred
    assert "can miss a leak" in inferred
    assert "Nothing needs doing" not in inferred
    assert "Nothing needs doing" in logged
    assert "can miss a leak" not in logged


def test_the_plot_hatches_the_cache_above_the_held_line(load):
    traces = {trace.name: trace for trace in load(ever_new_shapes()).plot.holders().data}
    *held, cache = (trace for trace in traces.values() if trace.stackgroup)
    assert (cache.name, cache.fillpattern.shape) == ("(dropped: Legate's cache)", "/")
    assert [(trace.name, trace.fillpattern.shape) for trace in held] == [("app.py:4", None)]
    assert (max(traces["held"].y), max(traces["capacity 128 MiB"].y)) == (2, 128)


def test_diff_counts_the_cache_as_neither_held_nor_growth(load):
    steady = load(loop(lambda _: 0, legate=True)[0])
    changes = profview.diff(steady, load(ever_new_shapes())).changes
    assert changes.filter(what="cached")["after"].item() > 77 * MIB
    assert changes.filter(what="held")["after"].max() <= 2 * MIB
    assert "growth" not in changes["what"]


def test_diff_blames_the_line_that_the_finding_does(load):
    before, after = (load(loop(lambda _, n=n: n, legate=True)[0]) for n in (0, 1))
    changes = profview.diff(before, after).changes
    assert changes.filter(what="held")["name", "change"].rows() == [("app.py:7", 40 * MIB)]


def test_advice_follows_the_message_wherever_a_finding_is_shown(write, cli, tmp_path):
    paths = write(loop(lambda _: 1, legate=True)[0])
    run = profview.load(paths)
    (leak,) = about_memory(run)
    words = f"{leak['message']} {leak['advice']}"
    assert words in cli(*paths, "--details").stdout
    cli(*paths, "--archive", "-o", "site")
    pages = [(tmp_path / name).read_text() for name in ("profview.html", "site/index.html")]
    for markup in [*pages, html.unescape(run._repr_html_())]:
        shown = html.unescape(re.sub("</?a( [^>]*)?>", "", markup))
        assert leak["message"] in shown
        assert leak["advice"] in shown


@EITHER
def test_no_leak_says_what_it_covers(write, cli, legate):
    shown = cli("memory", *write(loop(lambda _: 0, legate=legate)[0])).stdout
    assert f"{'Legate' if legate else 'Legion'}'s own memories only" in shown
    assert "`ps` or `nvidia-smi`" in shown
    assert ("do not log what the program drops" in shown) == (not legate)
    assert ("most cached" in shown) == legate


def test_a_crashed_run_is_promised_no_headroom(cli):
    shown = cli("memory", SAMPLES / "legate2507-oom-flushed-1n" / "legate_0.prof").stdout
    assert "do not say why" in shown
    assert "Headroom" not in shown
