import time

import numba
import numpy as np

SOURCE = """
def f(a):
    s = 0.0
    for x in a:
        s += x**{k} + np.sin(x)
    return s + np.sum(a * {k})
"""
a = np.ones(1000)
for k in range(14):
    made = {}
    exec(SOURCE.format(k=k), {"np": np}, made)
    numba.njit(made["f"])(a)
time.sleep(0.3)
