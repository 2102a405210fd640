"""A long loop for the benchmark. `plain` reuses its arrays; `rich` keeps one from every step."""

import sys

import cupynumeric as cn

kind, steps = sys.argv[1], int(sys.argv[2])
state = cn.ones(2**13)
kept = []
for step in range(steps):
    scratch = cn.sqrt(state + step)
    if kind == "rich":
        kept.append(scratch * 2.0)
    state = scratch * 0.5
    total = float(state.sum())
print("done", total)
