import time

MIB = 2**20
data = b"x" * 500 * MIB
notes = []
for _ in range(300):
    notes.append(b"x" * 10_000)
    time.sleep(0.05)
