"""The benchmark's larger inputs. Each is made once, under `target/inputs`."""

import os
import random
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from measure import PROFVIEW, ROOT, logs_in, tool

HOME = Path(os.environ.get("PROFVIEW_INPUTS") or ROOT / "target" / "inputs")
SAMPLES = ROOT / "sample_logs"
RULES = ROOT / "tests" / "rules"
LARGE_RUN = "legion2603-circuit-gpu-4n-large"
RMM_ROWS = 10_000_000


def large() -> Path:
    """The large run where `PROFVIEW_CORPUS` has it, else the largest sample."""
    folder = Path(os.environ.get("PROFVIEW_CORPUS", ""), LARGE_RUN)
    return folder if folder.is_dir() else SAMPLES / "legion2603-circuit-gpu-4n"


def _made(name: str, make: Callable[[Path], object]) -> Path:
    if not (HOME / name).is_dir():
        print(f"Making {HOME / name}", file=sys.stderr)
        draft = HOME / f"{name}.partial"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(HOME / name)
    return HOME / name


def stretched(
    run: Path,
    repeats: int = 1,
    copies: int = 1,
    *,
    plain: bool = False,
    scatter: bool = False,
    one_rank: bool = False,
) -> Path:
    """`run`, or with `one_rank` only its first, repeated in time and copied across nodes."""
    name = f"{run.name}-{repeats}x{copies}" + "-plain" * plain + "-scattered" * scatter
    name += "-one-rank" * one_rank
    logs = logs_in(run)[:1] if one_rank else logs_in(run)
    settings = [str(repeats), str(copies), "plain" if plain else "gzip"]
    environment = os.environ | ({"SCATTER": "1"} if scatter else {})
    return _made(
        name,
        lambda out: subprocess.run(
            [tool("stretch"), out, *settings, *logs], check=True, env=environment
        ),
    )


def rmm() -> Path:
    """An RMM log of allocations of many sizes, about a thousand of which are live."""

    def write(out: Path) -> None:
        dice, live = random.Random(0), list[str]()
        with (out / "rmm.csv").open("w") as file:
            file.write("Thread,Time,Action,Pointer,Size,Stream\n")
            for row in range(RMM_ROWS):
                seconds, micros = divmod(row * 50, 10**6)
                opening = f"4242,09:{seconds // 60:02}:{seconds % 60:02}.{micros:06}"
                if len(live) > 1000:
                    file.write(f"{opening},free,{live.pop(dice.randrange(len(live)))}")
                else:
                    live.append(
                        f"{0x7F0000000000 + (row << 20):#x},{dice.randrange(1, 4096) * 256},0\n"
                    )
                    file.write(f"{opening},allocate,{live[-1]}")

    return _made("rmm", write) / "rmm.csv"


def job_output() -> Path:
    """About 100 MB of what a job prints: its own lines, and Legate's report from many threads."""

    def write(out: Path) -> None:
        report = (SAMPLES / "legate2606-oom-1n" / "stderr.txt").read_text()
        with (out / "job.out").open("w") as file:
            for turn in range(1500):
                file.writelines(
                    f"step {step}: residual {step**-0.5:.9f}\n" for step in range(1, 1000)
                )
                file.write(report.replace("[0 - ", f"[0 - {turn:x}").replace("UID ", f"UID {turn}"))

    return _made("job-output", write) / "job.out"


def leaking(runtime: str, steps: int) -> Path:
    """A written log of "legion" or "legate", in which one line leaks an instance at every step."""
    command = [sys.executable, str(ROOT / "tests" / "loops.py"), runtime, str(steps)]
    return _made(
        f"leak-{runtime}-{steps}",
        lambda out: subprocess.run([*command, out / "leak_0.prof"], check=True),
    )


def legate(kind: str, *, is_recorded: bool = False) -> Path:
    """A long run of `long.py` on one rank, made by the Python that `LEGATE_PYTHON` names."""

    def run(out: Path) -> None:
        config = "--cpus 2 --gpus 0 --sysmem 2048 --min-cpu-chunk 1000"
        steps = "4000" if is_recorded else "10000"
        job = [os.environ["LEGATE_PYTHON"], str(SAMPLES / "programs" / "long.py"), kind, steps]
        if is_recorded:
            job = [*PROFVIEW, "record", "--no-report", "-o", str(out), "--", *job]
        else:
            config += f" --profile --logdir {out}"
        settings = {"LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": config}
        subprocess.run(job, check=True, env=os.environ | settings, timeout=3600)

    return _made(f"legate-{kind}" + "-recorded" * is_recorded, run)


NAMED: dict[str, Callable[[], Path]] = {
    "large": large,
    "ten": lambda: stretched(large(), repeats=10),
    "ring-1024": lambda: stretched(SAMPLES / "legion2603-ring-4n", copies=256),
    "one-rank": lambda: stretched(large(), repeats=10, plain=True, one_rank=True),
    "short-tasks": lambda: stretched(RULES / "tiny_tasks" / "bad", repeats=500, plain=True),
    "legate-plain": lambda: legate("plain"),
    "legate-rich": lambda: legate("rich"),
    "recording": lambda: legate("plain", is_recorded=True),
}
