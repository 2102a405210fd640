import time

MIB = 2**20
time.sleep(20)
results = []
for _ in range(70):
    results.append(b"x" * 5 * MIB)
    time.sleep(0.05)
