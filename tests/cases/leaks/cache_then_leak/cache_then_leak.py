import random
import time

MIB = 2**20
random.seed(2)
cache, kept = {}, []
for _ in range(300):
    cache.setdefault(random.randrange(50), b"x" * 3 * MIB)
    kept.append(b"x" * (MIB // 4))
    time.sleep(0.05)
