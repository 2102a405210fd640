import time

MIB = 2**20
data = []
for _ in range(240):
    data.append(b"x" * (MIB // 2))
    time.sleep(0.05)
time.sleep(3)
