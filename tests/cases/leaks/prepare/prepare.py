import subprocess
import sys

LEAK = """
import time
kept = []
for _ in range(150):
    kept.append(b"x" * 5 * 2**20)
    time.sleep(0.05)
"""
subprocess.run([sys.executable, "-c", LEAK])
subprocess.run([sys.executable, "-c", "import cupynumeric as cn; print(cn.ones(100_000).sum())"])
