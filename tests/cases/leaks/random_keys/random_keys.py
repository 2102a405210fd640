import random
import time

MIB = 2**20
random.seed(1)
cache = {}
for _ in range(300):
    key = random.randrange(150)
    if key not in cache:
        cache[key] = b"x" * MIB
    time.sleep(0.05)
