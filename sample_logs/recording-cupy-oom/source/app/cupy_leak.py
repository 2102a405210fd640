"""A CuPy program with no Legion in it: cupy_leak.py leak|steady|crash."""

import sys
import time

import cupy as cp

mode = sys.argv[1]
size = 2**27 if mode == "crash" else 2**21
kept = []
for step in range(150):
    result = cp.sqrt(cp.arange(size, dtype=cp.float64) + step)
    if mode != "steady":
        kept.append(result)  # 16 MiB a step, or 1 GiB
    cp.cuda.Device().synchronize()
    time.sleep(0.1)
print("done", len(kept))
