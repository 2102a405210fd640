"""The released interface: names, arguments, flags, JSON keys, columns and routes.

Each test lists facts about some subjects, and `tests/interface` holds those that were true at the
release. A new fact passes; a lost or changed one fails. At the next release,
`pytest tests/test_interface.py --extend-interface` adds the new ones.
"""

import inspect
import json
import subprocess
import sys
import urllib.request
from collections import defaultdict
from pathlib import Path

import duckdb
import polars as pl
import pytest
from conftest import strict_json
from logwriter import SAMPLES

import profview

TESTS = Path(__file__).parent
# Between them, these runs have rows in the lists of the JSON outputs.
HEAT = SAMPLES / "legate2507-heat-2n"
LEAK = SAMPLES / "legate2606-leak-1n"
CRASH = SAMPLES / "legate2606-fragmented-1n"
CHAIN = SAMPLES / "legate2507-chain-1n"

HOLDER_GROUPINGS = ["source", "created", "task", "region", "field", "size", "stream", "thread"]
COMMANDS = [
    "./log",
    "memory ./log",
    "lines ./log",
    "statistics ./log",
    "critical-path ./log",
    "what-if ./log",
    "diff ./before ./after",
    "scaling ./small ./large",
    "export ./log",
    "dump ./log",
    "attach ./site",
]
ALIASES = [
    *(f"{mode} ./log" for mode in ("archive", "view", "serve", "trace", "duckdb")),
    *(f"./log --{mode}" for mode in ("statistics", "trace", "dump", "attach")),
    "--nodes 0 statistics ./log",
    "archive ./log --levels 4 --branch-factor 4 --zstd-compression 1 --min-tile-size=9",
    "archive ./log --no-filter-input --verbose -v",
]


@pytest.fixture
def check(request):
    """Checks that every released fact is among `facts`, which has some for each subject."""

    def check(name, facts):
        path = TESTS / "interface" / f"{name}.json"
        facts = {subject: set(known) for subject, known in facts.items()}
        if request.config.getoption("--extend-interface"):
            extend(path, facts)
        lost = [
            f"{subject}: {fact}"
            for subject, released in json.loads(path.read_text("utf-8")).items()
            for fact in released
            if fact not in facts.get(subject, ())
        ]
        if lost:
            pytest.fail("\n  ".join(["Released, but now gone or changed:", *lost]), pytrace=False)

    return check


def extend(path, facts):
    old = json.loads(path.read_text("utf-8")) if path.exists() else {}
    merged = {key: sorted({*old.get(key, ()), *facts.get(key, ())}) for key in old | facts}
    lines = (f"  {json.dumps(key)}: {json.dumps(merged[key])}" for key in sorted(merged))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


@pytest.fixture(scope="module")
def run():
    return profview.load(CHAIN)


def arguments(function):
    """What a caller relies on. A new argument changes none of it, unless it is required."""
    required = []
    for place, (name, argument) in enumerate(inspect.signature(function).parameters.items()):
        has_default = argument.default is not argument.empty
        if argument.kind is argument.VAR_POSITIONAL:
            yield f"takes any number from place {place}"
            continue
        if argument.kind is not argument.KEYWORD_ONLY:
            yield f"takes {name} in place {place}"
        if argument.kind is not argument.POSITIONAL_ONLY:
            yield f"takes {name} by name"
        if has_default:
            yield f"{name} defaults to {argument.default!r}"
        elif argument.kind is not argument.VAR_KEYWORD:
            required.append(name)
    yield f"requires ({', '.join(required)})"


def python_facts(value):
    if inspect.isclass(value):
        return ["is a class", *(f"derives from {base.__name__}" for base in value.__mro__[1:-1])]
    return arguments(value) if callable(value) else [f"is a {type(value).__name__}"]


def columns(frame):
    return [f"{name}: {dtype}" for name, dtype in frame.schema.items()]


def keys(value, path=""):
    """The path of each key in some JSON, such as `files[].status`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}".lstrip(".")
            yield from keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, f"{path}[]")


def probe(lines, folder):
    done = subprocess.run(
        [sys.executable, TESTS / "command_probe.py"],
        input=json.dumps(lines),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    readings = dict(zip(lines, json.loads(done.stdout), strict=True))
    assert [line for line in lines if readings[line] is None] == [], done.stderr
    return readings


def test_python_names_and_arguments(check, run):
    facts = {f"profview.{name}": python_facts(getattr(profview, name)) for name in profview.__all__}
    objects = {
        "run": run,
        "run.plot": run.plot,
        "run.timeline()": run.timeline(),
        "diff": profview.diff(run, run),
    }
    for label, value in objects.items():
        for name in dir(value):
            if not name.startswith("_") or name == "_repr_html_":
                facts[f"{label}.{name}"] = python_facts(getattr(value, name))
    check("python", facts)


def test_tables_and_their_columns(check, run):
    names = [*run.table_names, "critical_path", "critical_path_totals"]
    frames = {name: run.table(name) for name in names}
    for bins in (None, 4):
        for by in ("memory", "node", "kind"):
            frames[f"memory_utilization({by}, {bins})"] = run.memory_utilization(by, bins)
        for by in ("processor", "node", "kind"):
            frames[f"processor_utilization({by}, {bins})"] = run.processor_utilization(by, bins)
    for by in HOLDER_GROUPINGS:
        frames[f"holders({by})"] = run.holders(by=by)
    for by in ("name", "source", "node", "mapper"):
        frames[f"statistics_by({by})"] = run.statistics_by(by)
    frames["channel_throughput()"] = run.channel_throughput()
    frames["what_if()"] = run.what_if(without="mapper")
    frames["diff.changes"] = profview.diff(run, run).changes
    facts = {name: columns(frame) for name, frame in frames.items()}
    check("tables", facts | {"table_names": run.table_names})


def flags(reading):
    yield f"takes {len(reading['arguments'])} arguments"
    for place, argument in enumerate(reading["arguments"]):
        yield f"argument {place} is {'many values' if argument['many'] else 'one value'}"
    required = [option["names"][0] for option in reading["options"] if option["required"]]
    yield f"requires ({', '.join(required)})"
    for option in reading["options"]:
        longest = max(option["names"], key=len)
        yield f"{longest} {'takes a value' if option['takes_value'] else 'is a switch'}"
        yield from (f"{name} is {longest}" for name in option["names"] if name != longest)
        if option["repeats"]:
            yield f"{longest} may be repeated"
        if option["default"] is not None:
            yield f"{longest} defaults to {option['default']}"


def test_commands_flags_and_aliases(check, tmp_path):
    readings = probe(COMMANDS + ALIASES, tmp_path)
    facts = {readings[line]["command"]: flags(readings[line]) for line in COMMANDS}
    for line in ALIASES:
        meaning = f"{readings[line]['command']} {json.dumps(readings[line]['given'])}"
        facts[f"profview {line}"] = [f"means {meaning}"]
    check("commands", facts)


def test_every_released_gate_is_accepted(cli):
    conditions = "out_of_memory,leak,debug_build,runtime_bound,idle_gpu,straggler,incomplete"
    assert "--fail-on leak: found" in cli(LEAK, "--json", "--fail-on", conditions, code=1).stderr


def test_json_keys(check, cli):
    lines = {
        "profview": [[HEAT], [CRASH]],
        "profview memory": [["memory", LEAK], ["memory", CRASH]],
        "profview lines": [["lines", HEAT], ["lines", CRASH]],
        "profview statistics": [["statistics", HEAT], ["statistics", CRASH]],
        "profview critical-path": [["critical-path", CHAIN], ["critical-path", HEAT]],
        "profview what-if": [["what-if", CHAIN]],
        "profview diff": [["diff", LEAK, CRASH], ["diff", CHAIN, LEAK]],
    }
    facts = {
        command: {key for line in some for key in keys(strict_json(cli(*line, "--json").stdout))}
        for command, some in lines.items()
    }
    records = map(strict_json, cli("dump", CHAIN).stdout.splitlines())
    check("json", facts | {"profview dump": {key for record in records for key in record}})


def test_parquet_folder(check, cli, tmp_path):
    cli("export", HEAT, "--to", "parquet")
    folder, facts = tmp_path / "profview-parquet", defaultdict(set)
    for path in folder.glob("tables/*.parquet"):
        facts[f"tables/{path.name}"].update(columns(pl.read_parquet(path, n_rows=0)))
    for path in folder.glob("nodes/*/*.parquet"):
        facts[f"nodes/*/{path.name}"].update(columns(pl.read_parquet(path, n_rows=0)))
    for pattern in ("profview.json", "run.json", "nodes/*/log.json"):
        for path in folder.glob(pattern):
            facts[pattern].update(strict_json(path.read_text("utf-8")))
    check("parquet", facts)


def test_database(check, cli, tmp_path):
    cli("export", CHAIN, "--to", "duckdb")
    facts = defaultdict(set)
    with duckdb.connect(tmp_path / "profview.duckdb", read_only=True) as database:
        query = "SELECT table_name, column_name, data_type FROM information_schema.columns"
        for table, column, kind in database.sql(query).fetchall():
            facts[table].add(f"{column}: {kind}")
    check("duckdb", facts)


def test_trace(check, cli, tmp_path):
    cli("export", HEAT, "--to", "perfetto", "-o", "trace.json")
    trace = strict_json((tmp_path / "trace.json").read_text("utf-8"))
    facts = defaultdict(set)
    for event in trace.pop("traceEvents"):
        facts[f"events of phase {event['ph']}"].update(keys(event))
    check("trace", facts | {"the file": keys(trace)})


def test_site_and_its_routes(check, cli, serve, tmp_path):
    cli(CHAIN, "--archive")
    site = tmp_path / "profview-site"
    manifest = strict_json((site / "profview.json").read_text("utf-8"))
    address = serve("attach", site)[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    facts = defaultdict(set)
    # The index names the other data files, so only the viewer relies on those.
    names = [name for name in manifest["files"] if "/" not in name]
    for name in ["", "data/index.js", *names]:
        for method in ("GET", "HEAD"):
            request = urllib.request.Request(address + name, method=method)
            with direct.open(request, timeout=20) as answer:
                facts[f"/{name}"].add(f"{method} gives {answer.status}")
    summary = strict_json((site / "summary.json").read_text("utf-8"))
    check("site", facts | {"profview.json": keys(manifest), "summary.json": keys(summary)})
