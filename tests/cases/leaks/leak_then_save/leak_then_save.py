import time

MIB = 2**20
kept = []
for _ in range(270):
    kept.append(b"x" * (MIB // 2))
    time.sleep(0.05)
time.sleep(1.6)
