"""What each command prints on the samples: in a terminal of 80 columns, and as JSON.

After a change that is meant, run `pytest tests/test_snapshots.py --update-snapshots`, and read
the diff of `tests/snapshots` before you commit it.
"""

import difflib
import json
import os
import re
import shlex
import tempfile
from pathlib import Path

import pytest
from conftest import strict_json
from logwriter import SAMPLES

SNAPSHOTS = Path(__file__).parent / "snapshots"
ENVIRONMENT = {"COLUMNS": "80", "LINES": "24", "TERM": "xterm", "TZ": "UTC"}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")

TERMINAL = {
    "summary-ring": "legion2309-ring-4n",
    "summary-gpu": "legion2603-circuit-gpu-4n",
    "summary-leak": "legate2606-leak-1n --fail-on leak --max-memory 1%",
    "summary-empty-logs": "legion2309-crashed-4n",
    "summary-window": "legion2603-ring-4n --nodes 0,2 --start-trim 300ms --align-clocks --archive",
    "summary-mixed-runs": "legate2507-chain-1n legion2406-ring-2n",
    "summary-slow": "legate2606-smooth-slow-1n",
    "summary-healthy": "legate2606-smooth-mended-1n",
    "summary-out-of-memory": "legate2606-oom-1n",
    "details-gpu": "legion2603-circuit-gpu-4n --details",
    "details-leak": "legate2606-leak-1n --details",
    "lines-slow": "lines legate2606-smooth-slow-1n --fail-on host_work",
    "lines-heat": "lines legate2507-heat-2n --source-root programs --top 4",
    "lines-tasks": "lines legion2603-circuit-gpu-4n",
    "memory-leak": "memory legate2507-leak-1n",
    "memory-fixed": "memory legate2606-mended-1n --by task --top 3",
    "memory-full": "memory legate2503-oom-1n",
    "memory-cut-log": "memory legate2507-oom-flushed-1n",
    "memory-fragmented": "memory legate2606-fragmented-1n",
    "memory-rmm": "memory rmm/rmm-leak.dev0.csv --capacity 1GiB",
    "memory-rmm-fragmented": "memory rmm/rmm-fragment.dev0.csv",
    "memory-nvidia-smi": "memory nvidia-smi/leak.csv nvidia-smi/leak-apps.csv",
    "memory-ps": "memory ps/three-ranks.txt --interval 1",
    "statistics-heat": "statistics legate2507-heat-2n",
    "statistics-gpu": "statistics legion2603-circuit-gpu-4n --by node --top 4",
    "critical-path-chain": "critical-path legate2507-chain-1n",
    "critical-path-not-recorded": "critical-path legion2406-ring-2n",
    "what-if-list": "what-if legate2606-smooth-slow-1n",
    "what-if-no-graph": "what-if legion2406-ring-2n",
    "diff-fixed": "diff legate2606-mended-1n legate2606-leak-1n",
    "diff-details": "diff legate2606-mended-1n legate2606-leak-1n --details",
    "export-parquet": "export legate2507-oom-1n",
}
JSON = {
    "summary-ring": "legion2309-ring-4n",
    "summary-gpu": "legion2603-allreduce-gpu-2n",
    "memory-leak": "memory legate2606-leak-1n",
    "memory-fragmented": "memory legate2606-fragmented-1n",
    "memory-rmm": "memory rmm/rmm-leak.dev0.csv --capacity 1GiB",
    "memory-ps": "memory ps/three-ranks.txt --interval 1",
    "lines-slow": "lines legate2606-smooth-slow-1n",
    "statistics-ring": "statistics legion2406-ring-2n",
    "critical-path-chain": "critical-path legate2507-chain-1n",
    "diff-fixed": "diff legate2606-mended-1n legate2606-leak-1n",
}


@pytest.fixture
def samples_here(tmp_path):
    """Links the samples into the folder that commands run in, so that no output has its path."""
    for sample in SAMPLES.iterdir():
        (tmp_path / sample.name).symlink_to(sample)


@pytest.fixture
def compare(request):
    def compare(name, text):
        path = SNAPSHOTS / name
        if request.config.getoption("--update-snapshots"):
            path.write_text(text, "utf-8")
        old = path.read_text("utf-8")
        if text != old:
            lines = difflib.unified_diff(
                old.splitlines(), text.splitlines(), f"snapshots/{name}", "now", lineterm="", n=2
            )
            advice = "If the change is meant, run pytest with --update-snapshots."
            pytest.fail("\n".join([*lines, "", advice]), pytrace=False)

    return compare


def in_terminal(fork_server, line, folder):
    """A transcript of the command, with a terminal for its output and a file for its errors."""
    env = {key: value for key, value in os.environ.items() if "COLOR" not in key} | ENVIRONMENT
    with tempfile.NamedTemporaryFile("w+", encoding="utf-8") as errors:
        code, shown = fork_server.in_terminal(shlex.split(line), folder, env, 80, errors.name)
        output = "".join(f"{row.rstrip()}\n" for row in COLOUR.sub("", shown).splitlines())
        return f"$ profview {line}\n{output}--- standard error\n{errors.read()}--- exit {code}\n"


def laid_out(value, indent=""):
    """JSON with a line for each row of a table. Floats keep nine digits, which every CPU shares."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{json.dumps(key)}: {laid_out(value[key], inner)}" for key in value)
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + one_line(row) for row in value) + f"\n{indent}]"
    return one_line(value)


def one_line(value):
    rounded = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.9g}"))
    return json.dumps(rounded, ensure_ascii=False)


@pytest.mark.usefixtures("samples_here")
@pytest.mark.parametrize("name", TERMINAL)
def test_terminal(name, compare, fork_server, tmp_path):
    compare(f"{name}.txt", in_terminal(fork_server, TERMINAL[name], tmp_path))


@pytest.mark.usefixtures("samples_here")
@pytest.mark.parametrize("name", JSON)
def test_json(name, compare, cli, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    printed = cli(*shlex.split(JSON[name]), "--json").stdout
    compare(f"{name}.json", laid_out(strict_json(printed)) + "\n")


def test_no_snapshot_is_left_over():
    expected = {f"{name}.txt" for name in TERMINAL} | {f"{name}.json" for name in JSON}
    assert {path.name for path in SNAPSHOTS.iterdir()} == expected
