"""Tries every rule on the two real runs in `tests/rules/CODE`: a bad program, and its fix.

`tests/rules/README.md` says how to add them. After a change that is meant, run
`pytest tests/test_rules.py --update-snapshots`, and read the diff before you commit it.
"""

from functools import cache
from pathlib import Path

import pytest

import profview
from profview._core import finding_kinds

FIXTURES = Path(__file__).parent / "rules"
RULES = {rule.code: rule for rule in finding_kinds()}
# A run with less work than this gets no finding on speed, whatever the program does.
SHORTEST_WORK_NS = 200_000_000

each_rule = pytest.mark.parametrize("code", RULES)


@cache
def load(code: str, twin: str) -> profview.Run:
    if not (FIXTURES / code / twin).is_dir():
        pytest.fail(f"tests/rules/{code}/{twin} is missing. See tests/rules/README.md.", False)
    return profview.load(FIXTURES / code / twin)


def marked_lines(folder: Path) -> set[str]:
    """The lines of the programs in a folder that end in `# here`, named as findings name them."""
    return {
        f"{program.name}:{number}"
        for program in folder.glob("*.py")
        for number, line in enumerate(program.read_text("utf-8").splitlines(), 1)
        if line.endswith("# here")
    }


def test_each_fixture_has_a_rule() -> None:
    assert {folder.parent.name for folder in FIXTURES.glob("*/bad")} <= set(RULES)


@each_rule
def test_the_bad_run_has_the_finding_on_the_marked_lines(code: str) -> None:
    sources = load(code, "bad").findings.filter(code=code)["source"]
    assert set(sources) == (marked_lines(FIXTURES / code / "bad") or {None})


@each_rule
def test_the_fixed_run_is_judged_and_lacks_the_finding(code: str) -> None:
    run = load(code, "fixed")
    assert run.complete
    if RULES[code].topic == "time":
        work = run.node_loads["stop_ns"].max() - run.node_loads["start_ns"].min()
        assert work >= SHORTEST_WORK_NS
    assert code not in run.findings["code"]


@pytest.mark.parametrize("code", [code for code, rule in RULES.items() if rule.gate])
def test_the_gate_trips_on_the_bad_run_only(cli, code: str) -> None:
    done = cli(FIXTURES / code / "bad", "--fail-on", code, code=1)
    assert f"--fail-on {code}: found" in done.stderr
    cli(FIXTURES / code / "fixed", "--fail-on", code, "--json")


@each_rule
def test_the_findings_match_the_snapshot(request: pytest.FixtureRequest, code: str) -> None:
    lines = []
    for twin in ("bad", "fixed"):
        lines.append(f"{twin}:")
        for finding in load(code, twin).findings.to_dicts():
            lines.append(f"  {finding['code']}")
            keys = [key for key in ("title", "source", "message", "advice") if finding[key]]
            lines += [f"    {key}: {finding[key]}" for key in keys]
    text, snapshot = "\n".join(lines) + "\n", FIXTURES / code / "snapshot.txt"
    if request.config.getoption("--update-snapshots"):
        snapshot.write_text(text, "utf-8")
    assert text == snapshot.read_text("utf-8"), "If this is meant, pass --update-snapshots."


@each_rule
def test_explain_has_a_reason_an_example_and_a_fix(cli, code: str) -> None:
    lines = cli("explain", code).stdout.splitlines()
    assert lines[0] == f"{RULES[code].title} ({code})"
    assert {"Why it matters:", "Example:", "Fix:"} <= set(lines)
    assert max(map(len, lines)) <= 80
    for name, value, reason in RULES[code].parameters:
        assert any(line.startswith(f"- `{name}` is {value}.") for line in lines)
        assert reason.endswith(".")


def test_explain_takes_a_title_as_a_report_prints_it(cli) -> None:
    for rule in RULES.values():
        assert cli("explain", f"{rule.title}:").stdout.startswith(f"{rule.title} ({rule.code})")


def test_explain_lists_the_codes(cli) -> None:
    listed = [line.split()[0] for line in cli("explain").stdout.splitlines() if line[0] != " "]
    assert listed == list(RULES)
    assert "out_of_memory, leak" in " ".join(cli("explain", "x", code=2).stderr.split())
