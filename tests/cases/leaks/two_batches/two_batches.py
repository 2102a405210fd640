import time

MIB = 2**20
batch = []
for _ in range(300):
    batch.append(b"x" * MIB)
    if len(batch) == 152:
        batch.clear()
    time.sleep(0.05)
