import time

MIB = 2**20
for size in (2 * MIB, MIB):
    batch = []
    for _ in range(150):
        batch.append(b"x" * size)
        time.sleep(0.05)
