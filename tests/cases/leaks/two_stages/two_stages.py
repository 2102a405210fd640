import time

MIB = 2**20
data = []
for pause in (1, 1.9, 1.9, 6, 5.5):
    time.sleep(pause)
    data.append(b"x" * 30 * MIB)
time.sleep(4)
