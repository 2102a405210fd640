import time

MIB = 2**20
pool = []
for _ in range(50):
    pool.append(b"x" * 4 * MIB)
    time.sleep(0.05)
time.sleep(14)
