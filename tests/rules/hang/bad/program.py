import time

from mpi4py import MPI

world = MPI.COMM_WORLD


def exchange(edge):
    other = 1 - world.rank
    theirs = world.recv(source=other)  # here
    world.send(edge, dest=other)
    return theirs


time.sleep(2)
print(exchange(world.rank))
