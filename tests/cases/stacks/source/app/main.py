import sys

import cupynumeric as cn
import numpy
from legate.core import Scope
from legate.core.task import InputStore, OutputStore, task

from ops import laplace, snapshot


@task
def double(source: InputStore, target: OutputStore):
    numpy.asarray(target)[...] = 2 * numpy.asarray(source)


class Solver:
    def __init__(self, size):
        self.pressure = cn.ones(size)

    def relax(self, sweeps):
        for _ in range(sweeps):
            self.pressure[1:-1] += 0.2 * laplace(self.pressure)


size, steps = map(int, sys.argv[1:])
solver, heat, frames = Solver(size), cn.ones(size), []
rate = numpy.float64(0.1)
float((heat + heat).sum())

for step in range(steps):
    solver.relax(3)
    heat[1:-1] += rate * laplace(heat)
    frames.append(snapshot(heat))
    restart = snapshot(solver.pressure)
with Scope(provenance="finish"):
    double(heat, restart)
print(float(restart.sum()))
