import time

from mpi4py import MPI

world = MPI.COMM_WORLD


def exchange(edge):
    other = 1 - world.rank
    return world.sendrecv(edge, dest=other, source=other)


time.sleep(2)
print(exchange(world.rank))
