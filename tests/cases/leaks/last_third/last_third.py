import time

MIB = 2**20
state = b"x" * 50 * MIB
time.sleep(10.5)
kept = []
for _ in range(90):
    kept.append(b"x" * MIB)
    time.sleep(0.05)
