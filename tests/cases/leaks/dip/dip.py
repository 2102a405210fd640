import time

MIB = 2**20
data, kept = b"x" * 150 * MIB, []
for step in range(400):
    kept.append(b"x" * (MIB // 4))
    if step == 330:
        del data
        time.sleep(0.25)
        data = b"x" * 150 * MIB
    time.sleep(0.05)
