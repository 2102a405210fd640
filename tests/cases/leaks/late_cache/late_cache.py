import random
import time

MIB = 2**20
random.seed(5)
time.sleep(7)
cache = {}
for _ in range(320):
    cache.setdefault(random.randrange(120), b"x" * MIB)
    time.sleep(0.025)
