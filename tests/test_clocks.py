"""Clocks: from the logs' own calibration on one host, and from messages between hosts."""

import random

import polars as pl
import pytest
from conftest import codes, corpus, strict_json
from logwriter import SAMPLES, UTILITY, Log, event

import profview

CIRCUIT = "legion2603-circuit-gpu-4n"


@pytest.mark.parametrize(
    ("name", "count", "early"),
    [
        (CIRCUIT, 6602, 3259),
        ("legate2507-heat-2n", 3772, 1196),
        (f"{CIRCUIT}-large", 213_409, 116_955),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--align-clocks"]])
def test_no_message_is_early_on_aligned_clocks(cli, name, count, early, flags):
    folder = SAMPLES / name if (SAMPLES / name).exists() else corpus(name)
    found = strict_json(cli("statistics", folder, "--json", *flags).stdout)
    keys = ("count", "received_before_sent", "received_before_sent_aligned")
    assert [found["messages"][key] for key in keys] == pytest.approx(
        [count, early, 0], abs=len(flags)
    )
    assert found["messages"]["min_ns"] >= 0
    assert {clock["method"] for clock in found["clocks"]} == {"zero_time"}


def test_aligning_moves_every_table():
    logged, aligned = (profview.load(SAMPLES / CIRCUIT, align_clocks=on) for on in (False, True))
    assert "clock_skew" in codes(logged)
    assert "clock_skew" not in codes(aligned)
    assert aligned.clocks.equals(logged.clocks)
    for table, column in [
        ("tasks", "gpu_stop_ns"),
        ("copies", "start_ns"),
        ("instances", "destroy_ns"),
        ("waits", "ready_ns"),
        ("calls", "stop_ns"),
    ]:
        time = pl.col(column)
        expected = (
            logged.table(table)
            .join(logged.clocks, on="node", maintain_order="left")
            .select(time + pl.col("offset_ns") - time * pl.col("drift_ppm") / 1e6)
        )
        assert (aligned.table(table)[column] - expected[column]).abs().max() <= 1


def test_a_real_run_whose_nodes_are_moved_to_shifted_hosts(load):
    shifts, logs = [0, 70_000_000, 3_000_000, 900_000], []
    for node, shift in enumerate(shifts):
        log = Log.read(f"{CIRCUIT}/prof_{node}.gz")
        log.of("MachineDesc")[0].update(hostname=f"host{node}", host_id=node)
        for name, values in log.records:
            for field, label, _ in log.declared[name][1]:
                if label == "timestamp_t" and values[field] > 0:
                    values[field] += (
                        shifts[values["creator"] >> 47 & 0xFFFF] if field == "spawn" else shift
                    )
        logs.append(log)
    run = load(*logs)
    assert run.messages["received_before_sent_aligned"].item() == 0
    assert set(run.clocks["method"]) == {"messages"}
    errors = run.clocks["offset_ns"] + pl.Series(shifts)
    assert errors.max() - errors.min() < 100_000


@pytest.mark.parametrize("same_host", [False, True])
def test_offsets_are_fitted_around_a_ring_with_uneven_links(load, same_host):
    dice, count = random.Random(1), 12
    offsets = [dice.randrange(50_000_000) for _ in range(count)]
    logs = [Log(node, count) for node in range(count)]
    for node, log in enumerate(logs):
        log.of("MachineDesc")[0]["host_id"] = 0 if same_host else node
        log.add("ZeroTime", zero_time=10**18)
        utility = log.processor(kind=UTILITY)
        for sender, fastest in (((node + 1) % count, 1000), ((node - 1) % count, 3000)):
            for sent in range(1000, 10**7, 10**6):
                received = sent + fastest + dice.randrange(200) + offsets[node]
                log.task(
                    utility,
                    received,
                    received + 5,
                    record="MessageInfo",
                    spawn=sent + offsets[sender],
                    creator=event(1, sender),
                )
    run = load(*logs)
    assert run.messages["received_before_sent_aligned"].item() == 0
    errors = run.clocks["offset_ns"] + pl.Series(offsets)
    assert errors.max() - errors.min() < 20_000
