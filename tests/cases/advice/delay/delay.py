import time

import cupynumeric as cn


def advance(u, old):
    feedback = cn.sin(cn.exp(old))
    drive = cn.sin(cn.exp(grid))
    return 0.5 * u + feedback + drive


grid = cn.linspace(0, 1, 1_000_000)
past = [cn.cos(grid)] * 9
for _ in range(14):
    past = [*past[1:], advance(past[-1], past[0]), time.sleep(0.1)][:-1]
print(past[-1].sum())
