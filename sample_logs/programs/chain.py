"""Five slow tasks in a chain, and quick ones beside them. The slow ones are the critical path."""

import time

import cupynumeric as cn
from legate.core.task import InputStore, OutputStore, task


@task
def slow(source: InputStore, target: OutputStore) -> None:
    time.sleep(0.2)


@task
def quick(source: InputStore, target: OutputStore) -> None:
    time.sleep(0.02)


first, second = ([cn.ones(8) for _ in range(6)] for _ in range(2))
for step in range(5):
    quick(second[step], second[step + 1])
for step in range(5):
    slow(first[step], first[step + 1])
float((first[5] + second[5]).sum())
