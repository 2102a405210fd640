"""Under a cap on its memory, a command answers or refuses."""

import platform
import resource
import subprocess
import sys

import pytest
from conftest import corpus

import profview

LARGE = "legion2603-circuit-gpu-4n-large"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits"),
]


def capped(kibibytes, kind=resource.RLIMIT_AS):
    def limit():
        resource.setrlimit(kind, (kibibytes << 10, kibibytes << 10))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    return limit


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_a_path_through_more_records_than_fit_is_the_same(cli, kind):
    words = ["critical-path", corpus(LARGE), "--json"]
    assert cli(*words, preexec_fn=capped(300_000, kind)).stdout == cli(*words).stdout


def test_a_path_through_more_nodes_than_fit_is_refused(monkeypatch):
    monkeypatch.setenv("PROFVIEW_MEMORY_LIMIT", "68MiB")
    run = profview.load(corpus(LARGE), threads=1)
    with pytest.raises(profview.TooLargeError, match="critical path needs more memory"):
        run.table("critical_path")
    assert len(run.tasks)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="is about glibc's allocator")
def test_a_thread_with_no_room_for_an_arena_takes_no_page_for_each_allocation():
    program = (
        "import threading; from profview.cli import signals;"
        "signals.fork_to_report_aborts(); kept = [];"
        "fill = lambda: kept.extend(bytes(600) + b'x' for _ in range(30_000));"
        "thread = threading.Thread(target=fill); thread.start(); thread.join(); print(len(kept))"
    )
    said = subprocess.check_output([sys.executable, "-c", program], preexec_fn=capped(95_000))
    assert int(said) == 30_000
