import random
import time

MIB = 2**20
random.seed(6)
time.sleep(7)
cache = {}
for _ in range(170):
    for key in random.choices(range(1900), k=30):
        cache.setdefault(key, b"x" * 100_000)
    time.sleep(0.05)
