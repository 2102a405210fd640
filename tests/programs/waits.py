"""Waits for ever, or works for ever, in the way that its argument names."""

import os
import sys
import threading
import time


def locks(password="secret"):
    lock = threading.Lock()

    def take(_):
        lock.acquire()  # locks

    lock.acquire()
    worker = threading.Thread(target=take, args=[password])
    worker.start()
    worker.join()  # joins


def polls():
    while not os.path.exists("/no/such/file"):
        time.sleep(0.02)  # polls


def spins(is_done=False):
    while not is_done: pass  # fmt: skip  # noqa: E701  # spins


def reads():
    sys.stdin.read()  # reads


def counts():
    for _ in range(10**6):
        time.sleep(0.02)


def computes():
    return sum(range(10**15))


print(flush=True)
globals()[sys.argv[1]]()
