import time

MIB = 2**20
stages = []
for _ in range(4):
    time.sleep(3)
    for _ in range(10):
        stages.append(b"x" * 5 * MIB)
        time.sleep(0.05)
time.sleep(1)
