"""The first screen: it fits 24 lines of 80 columns for any run, and says no more than is known."""

import re
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logwriter import SAMPLES
from rich.cells import cell_len

from profview.cli.run_input import RunInput
from profview.errors import ProfviewError
from profview.reporters.glance import Share, Steps, Time
from profview.reporters.terminal import screen
from profview.reporters.verdict import Finding, Line, Note, Verdict, verdict

TESTS = Path(__file__).parent
RULES = TESTS / "rules"
UNICODE, ASCII = screen.Canvas(80, True), screen.Canvas(80, False)
ROOM = screen.HEIGHT - 1


@cache
def verdict_of(path: Path, **options: object) -> Verdict:
    return verdict(RunInput([str(path)], options).load())


def drawn(said: Verdict, canvas: screen.Canvas = UNICODE) -> list[str]:
    return [line.plain for line in screen.lines(said, canvas, ROOM)]


def flat(said: Verdict) -> str:
    return " ".join(" ".join(drawn(said)).split())


def assert_fits(said: Verdict) -> None:
    for canvas in (UNICODE, ASCII, screen.Canvas(screen.NARROWEST, True)):
        lines = drawn(said, canvas)
        assert len(lines) <= ROOM, lines
        assert all(cell_len(line) <= canvas.width and line.isprintable() for line in lines), lines
        shown = sum(bool(re.match(r"\d+ +\S", line)) for line in lines[2:])
        counted = re.search(r"(?m)^   and ([\d,]+) more finding", "\n".join(lines))
        assert shown + (int(counted[1]) if counted else 0) == len(said.findings), lines


def every_run() -> list[Path]:
    texts = ("free", "nvidia-smi", "proc", "ps", "rmm", "top")
    return [
        *(path for path in SAMPLES.glob("*/") if path.name not in (*texts, "programs")),
        *(path for name in texts for path in (SAMPLES / name).iterdir()),
        *RULES.glob("*/*/"),
        *TESTS.glob("cases/*/*"),
        *TESTS.glob("cases/*/"),
    ]


def test_every_run_in_the_repository_fits_with_its_first_finding_whole() -> None:
    count = 0
    for path in every_run():
        try:
            said = verdict_of(path)
        except ProfviewError:
            continue
        count += 1
        assert_fits(said)
        assert not re.search(r"(?<![\w.])-\d", said.headline), path
        for finding in said.findings[:1]:
            assert " ".join(f"{finding.cause} {finding.advice}".split()) in flat(said), path
    assert count > 150


def finding(code: str = "host_work", cost: int | None = 1, **fields: object) -> Finding:
    row = {"code": code, "cost_ns": cost, "source": "a.py:1", "task": None}
    plain = Finding(0, row, False, f"Title of {code}", "a.py:1", "x = y", "Why.", "Do so.", "")
    return plain._replace(**fields)


def with_findings(*findings: Finding) -> Verdict:
    return verdict_of(RULES / "slow_steps/bad")._replace(findings=list(findings))


texts = st.builds(
    lambda piece, times: "x" + piece * times,
    st.text("aB .,`/漢é\x1b\n", min_size=1, max_size=12),
    st.integers(0, 150),
)
findings = st.builds(
    finding,
    st.sampled_from(["leak", "host_work", "runtime_warning", "stopped"]),
    st.none() | st.just(1),
    grave=st.booleans(),
    **dict.fromkeys(("title", "place", "text", "cause", "advice", "stack"), texts),
)
verdicts = st.builds(
    Verdict,
    texts,
    st.none() | texts,
    st.lists(findings, max_size=9),
    st.lists(st.builds(Line, texts, st.none() | texts, st.floats(0, 1)), max_size=3),
    st.builds(
        Steps,
        st.just(0),
        st.lists(st.integers(0, 10**12), min_size=1, max_size=60),
        st.integers(0, 3),
        st.lists(st.integers(0, 70)),
        st.integers(0, 10**9),
        texts,
    ),
    st.builds(Time, st.just([Share("tasks", "tasks", 1.0)]), st.booleans(), texts),
    texts,
    st.tuples(*(st.builds(Note, st.just(it), texts) for it in ("Threads", "Host", "Function"))),
    texts,
)


@settings(max_examples=25)
@given(verdicts)
def test_any_texts_fit(said: Verdict) -> None:
    assert_fits(said)


def test_a_warning_and_a_leaks_variable_stay_among_many_findings() -> None:
    leak = finding("leak", None, grave=True)
    leak.row["variable"] = "solver.history"
    costly = [finding(f"cause_{number}") for number in range(30)]
    crash = finding("crash", None, grave=True, cause="Its own words. " * 12)
    text = flat(with_findings(crash, leak, *costly, finding("runtime_warning", None)))
    assert "Title of runtime_warning" in text
    assert "`solver.history`" in text
    assert text.count("Its own words.") == 12


def test_a_long_cause_loses_whole_sentences_and_a_long_path_its_start() -> None:
    long = finding(cause="This is true only so far. " * 99, place="folder/" * 30 + "main.py:27")
    text = flat(with_findings(long))
    assert "only so far. […] Do so." in text
    assert re.search(r"…\S*folder/main.py:27 x = y", text)


def test_one_slow_step_shows_among_thousands() -> None:
    durations = [9000, *[10] * 5000]
    durations[2600] = 80
    steps = Steps(0, durations, 1, [2600], 10, "")
    assert screen.strip(steps)[1:] == "▂" * 11 + "█" + "▂" * 11


def test_a_terminal_without_unicode_gets_plain_characters() -> None:
    said = verdict_of(RULES / "leak/fixed")
    assert not "".join(drawn(said)).isascii()
    assert "".join(drawn(said, ASCII)).isascii()


@pytest.mark.parametrize(
    ("path", "says", "never"),
    [
        (RULES / "imbalance/fixed", ["looks healthy", "outside Legion", "% deposit"], ["Legate"]),
        (RULES / "leak/fixed", ["can miss a leak", "too little work"], ["healthy"]),
        (RULES / "cache/bad", ["cannot rule out a leak"], ["healthy", "no leak"]),
        (RULES / "growth/bad", ["grows"], ["healthy", "no leak"]),
        (SAMPLES / "legate2606-oom-1n/legate_0.prof", ["do not say why"], ["healthy", "no leak"]),
        (RULES / "crash/bad", ["crashed", "program.py:5 return field", "ValueError"], ["healthy"]),
        (RULES / "hang/bad", ["hung", "Ranks 0-1 wait", "world.recv"], ["healthy"]),
        (
            RULES / "out_of_memory/bad",
            ["Ran out of host memory (256 MiB, set by `--sysmem`)"],
            ["node 0", "-ll:", "Task", "refused"],
        ),
        (SAMPLES / "legate2507-heat-2n", ["Host work waited", "for a core"], []),
        (RULES / "runtime_warning/bad", ["falls back to NumPy", "your Python"], ["runtime"]),
    ],
)
def test_what_it_says(path: Path, says: list[str], never: list[str]) -> None:
    text = flat(verdict_of(path))
    assert [words for words in says if words not in text] == [], text
    assert [words for words in never if words in text] == [], text


def test_a_part_of_a_run_is_called_that() -> None:
    text = flat(verdict_of(RULES / "imbalance/fixed", steps="2-5"))
    assert "steps 2 to 5" in text
    assert "This run looks healthy" not in text


def test_what_stopped_a_job_leaves_the_room_to_its_leak() -> None:
    stopped = finding("stopped", None, grave=True, cause="It was here. " * 20)
    leak = finding("leak", None, grave=True, cause="It is kept. " * 40)
    assert flat(with_findings(stopped, leak)).count("It is kept.") == 40


def test_an_unfinished_profiles_peak_gives_way_to_legates_log() -> None:
    assert "at least 130 MiB in arrays" in flat(verdict_of(TESTS / "cases/killed/streamed"))
    alone = verdict_of(SAMPLES / "legate2507-oom-flushed-1n/legate_0.prof")
    assert "lacks 512 allocations of unknown size" in flat(alone)
