import time

MIB = 2**20
data = b"x" * 3000 * MIB
kept = []
for _ in range(300):
    kept.append(b"x" * (MIB // 10))
    time.sleep(0.05)
