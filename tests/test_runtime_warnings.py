"""The warnings of Legion, Realm and cuPyNumeric that become findings, and those that do not."""

import shutil
import textwrap
from pathlib import Path

import pytest

import profview

RULES = Path(__file__).parent / "rules"
NO_CORE = "reservation ('{}') cannot be satisfied"
NOT_MEMOIZED = (
    "[warning 1097] LEGION WARNING: WARNING: The runtime has failed to memoize the trace more than "
    "5 times, due to the absence of a replayable template. It is highly likely that trace {} will "
    "not be memoized for the rest of execution. The most recent template was not replayable for "
    "the following reason: {}. Please change the mapper to stop making memoization requests."
)
WAIT = (
    "LEGION WARNING: Waiting on a future in non-leaf task solve (UID: 2) is a violation of "
    "Legion's deferred execution model best practices. Warning string: secret"
)
FALLBACK = (
    "/app/fit.py:{}: RuntimeWarning: cuPyNumeric has not implemented {} and is falling back to "
    "canonical NumPy. You may notice significantly decreased performance for this function call.\n"
)


def warning(message, node=0):
    return f"[{node} - 7f10]    1.500000 {{4}}{{runtime}}: {message}\n"


def only(run):
    (found,) = run.findings.rows(named=True)
    return found


# The output, the finding's code and task, and words of its message or advice.
WARNINGS = {
    "a CPU without a core": (
        warning(NO_CORE.format("CPU proc 1d00000000000003")),
        ("shared_cores", None),
        "node 0 has too few cores",
    ),
    "an OpenMP thread without a core": (
        warning(NO_CORE.format("OMP0 proc 1d00000000000004 (worker 7)")),
        ("shared_cores", None),
        "--ompthreads",
    ),
    "a wait in a trace": (
        warning(NOT_MEMOIZED.format(4, "blocking call")),
        ("trace_not_replayed", None),
        "does not replay trace 4, because it holds a blocking call",
    ),
    "a virtual mapping in a trace": (
        warning(NOT_MEMOIZED.format("7 in task main (UID 1)", "virtual mapping")),
        ("trace_not_replayed", "main"),
        "trace 7 of the task main, because of a virtual mapping",
    ),
    "ever new templates": (
        warning(
            "The runtime has created 5 new replayable templates for trace 2 in task main (UID 1) "
            "without replaying any existing templates."
        ),
        ("trace_not_replayed", "main"),
        "reuse the same instances",
    ),
    "an unbounded pool in a trace": (
        warning(
            "Detected unbounded pool in trace. Mapper m requested to trace task sort (UID 9) with "
            "an unbounded memory pool in GPU_FB_MEM memory."
        ),
        ("trace_not_replayed", "sort"),
        "the task sort has an unbounded memory pool",
    ),
    "waits in a loop": (warning(WAIT) * 10, ("runtime_warning", "solve"), "10 times on node 0"),
    "a serial launch": (
        warning(
            "Parent task main (UID 1) issued index space task fill (UID 8) with non-scalable "
            "projection region requirement 0 that ensures all point tasks will be reading"
        )
        * 10,
        ("runtime_warning", "fill"),
        "one after another",
    ),
    "remapping": (
        warning(
            "WARNING: Runtime is unmapping and remapping physical regions around execute_task "
            "call in task main (UID 1)."
        )
        * 10,
        ("runtime_warning", "main"),
        "unmap_region",
    ),
    "an unbounded pool": (
        warning(
            "Mapper m requested an unbound memory pool in SYSTEM_MEM memory for leaf task sort "
            "(UID 9). Unbound memory pools are very bad for performance"
        )
        * 10,
        ("runtime_warning", "sort"),
        "Give that pool a bound",
    ),
    "a lock": (
        warning("poisoned deferred unlock skipped - POSSIBLE HANG - lock=1f00000000000001"),
        ("runtime_warning", None),
        "hangs",
    ),
    "no NUMA memory": (
        warning("insufficient memory in NUMA node 1 (900 > 500 bytes) - skipping allocation"),
        ("runtime_warning", None),
        "`--numamem`",
    ),
    "no driver": (
        warning("gpus requested, but cuInit(0) returned 100"),
        ("runtime_warning", None),
        "went on without them",
    ),
    "an FFT": (
        "/app/a.py:3: RuntimeWarning: cuPyNumeric is computing an FFT over axis 0 (length 1009) "
        "whose length has a prime factor > 131, so cuFFT falls back to the Bluestein algorithm.\n",
        ("runtime_warning", None),
        "An FFT over axis 0 (length 1009) at a.py:3",
    ),
    "a fallback at a library's line": (
        FALLBACK.format(215, "numpy.kron").replace("/app/fit", "/env/cupynumeric/_utils/coverage"),
        ("runtime_warning", None),
        "cuPyNumeric has not implemented numpy.kron. It copies",
    ),
}


@pytest.mark.parametrize("label", ["", "[1,0]<stderr>:", "12: "])
@pytest.mark.parametrize(("text", "fields", "words"), WARNINGS.values(), ids=WARNINGS)
def test_a_warning(load, text, fields, words, label):
    found = only(load(textwrap.indent(text, label).encode()))
    assert (found["code"], found["task"]) == fields
    assert words in f"{found['message']} {found['advice']}"
    assert "secret" not in found["message"]


def test_a_warning_that_was_copied_from_a_web_page(load):
    text = warning(WAIT).replace("'", "\N{RIGHT SINGLE QUOTATION MARK}") * 10
    assert only(load(text.replace(" ", "\N{NO-BREAK SPACE}").encode()))["task"] == "solve"


def test_what_a_healthy_run_prints_is_no_finding(load):
    text = (
        warning("cuInit(0) returned 100 (CUDA_ERROR_NO_DEVICE): no CUDA-capable device is detected")
        + warning(NO_CORE.format("utility proc 1d00000000000000"))
        + warning(NO_CORE.format("dedicated worker (generic) #2"), node=1)
        + "".join(warning(WAIT, node) for node in range(64))
        + f"if you see {NO_CORE.format('CPU proc 1')}, ask for more cores\n"
    )
    assert load(text.encode()).findings.is_empty()


@pytest.mark.parametrize(
    ("profile", "is_found"), [("runtime_warning/fixed", True), ("shared_cores/fixed", False)]
)
def test_no_core_for_the_runtime_matters_only_beside_a_single_processor(
    tmp_path, profile, is_found
):
    shutil.copy(RULES / profile / "legate_0.prof.gz", tmp_path)
    (tmp_path / "job.err").write_text(warning(NO_CORE.format("utility proc 1d00000000000000")))
    messages = profview.load(tmp_path).findings.filter(code="shared_cores")["message"]
    assert ["a single core" in message for message in messages] == [True] * is_found


def test_ranks_and_steps_fold_and_a_second_copy_does_not_count(load):
    lines = [warning(NOT_MEMOIZED.format(4, "blocking call"), node) for node in range(4)] * 3
    together = "".join(line.rstrip() for line in lines[:2]) + "\n" + "".join(lines[2:])
    run = load(together.encode(), "".join(lines).encode())
    assert (only(run)["count"], len(run.diagnostics)) == (12, 0)
    assert "12 times on nodes 0-3" in only(run)["message"]


def test_fallbacks_are_one_finding_with_all_lines(load):
    text = FALLBACK.format(9, "numpy.kron") + FALLBACK.format(4, "numpy.polyfit") * 2
    found = only(load(text.encode()))
    assert (found["source"], found["sources"]) == ("fit.py:4", ["fit.py:4", "fit.py:9"])


def test_a_fallback_that_the_profile_shows_to_be_cheap_is_no_finding(tmp_path):
    shutil.copy(RULES / "shared_cores/fixed/legate_0.prof.gz", tmp_path)
    (tmp_path / "job.err").write_text(FALLBACK.format(90, "numpy.savetxt"))
    assert "runtime_warning" not in profview.load(tmp_path).findings["code"]


def test_warnings_survive_an_export(cli, tmp_path):
    cli("export", RULES / "trace_not_replayed/bad", "--to", "parquet", "-o", tmp_path / "stored")
    found = profview.load(tmp_path / "stored").findings.filter(code="trace_not_replayed")
    assert found.select("count", "task").rows() == [(3, "top")]
