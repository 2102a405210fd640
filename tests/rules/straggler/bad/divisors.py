import cupynumeric as cn
import numpy as np
from legate.core import align
from legate.core.task import InputStore, OutputStore, task


@task(constraints=(align("numbers", "counts"),))
def count_divisors(numbers: InputStore, counts: OutputStore) -> None:
    for at, number in enumerate(np.asarray(numbers)):
        np.asarray(counts)[at] = (number % np.arange(1, number + 1) == 0).sum()


numbers = np.arange(1, 24_001)
counts = cn.zeros(24_000, dtype=int)
count_divisors(cn.array(numbers), counts)
print(counts.max())
