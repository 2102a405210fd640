import time

import cupynumeric as cn

state = cn.sin(cn.ones(60_000_000))
other = state + 1.0
float(other.sum())
kept = []
for _ in range(80):
    kept.append(b"x" * 10 * 2**20)
    float(state[:1000].sum())
    time.sleep(0.15)
