"""Prints what the samples of variables cost, and exits with 1 if that is over 1% of a run.

Each program runs under the recorder, and adds up the CPU time of its samples. A loop of the program
varies by more than they cost, so it is not timed itself.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS, BUDGET = 30, 0.01
PROGRAMS = {
    "10 arrays": "kept = [numpy.ones(1 << 17) for _ in range(10)]",
    "100,000 arrays in a list": "kept = [numpy.ones(16) for _ in range(100_000)]",
    "1,000,000 entries in a dict": "kept = {key: [key] for key in range(1_000_000)}",
    "1,000,000 lists, nested 100 wide": "kept = [[[[] for _ in range(100)] for _ in range(100)]"
    " for _ in range(100)]",
}
# The timing is compiled under no file's name, or each walk would go through its variables too.
JOB = """
import sys, time
began, times = time.monotonic(), []
import numpy
exec('''
sampler = sys.modules["_profview_hook.variable_samples"]._Sampler
def timed(*arguments, sample=sampler._sample):
    start = time.thread_time()
    sample(*arguments)
    times.append(time.thread_time() - start)
sampler._sample = timed
''', dict(sys=sys, time=time, times=times))
{program}
while time.monotonic() - began < {seconds}:
    time.sleep(0.005)
print(len(times), max(times), sum(times) / (time.monotonic() - began))
"""


def main() -> int:
    """Run each program."""
    shares = []
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job.py").write_text(JOB.format(program=program, seconds=SECONDS))
            command = [
                str(Path(sys.executable).with_name("profview")),
                "record",
                sys.executable,
                "job.py",
            ]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        count, longest, share = map(float, done.stdout.split())
        print(
            f"{name}: {count:.0f} samples, the longest {longest * 1e3:.1f} ms, {share:.2%} in all"
        )
        shares.append(share)
    return int(max(shares) > BUDGET)


if __name__ == "__main__":
    sys.exit(main())
