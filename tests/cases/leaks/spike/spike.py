import time

MIB = 2**20
kept = []
for step in range(300):
    kept.append(b"x" * (MIB // 4))
    if step == 150:
        checkpoint = b"x" * 200 * MIB
        time.sleep(0.15)
        del checkpoint
    time.sleep(0.05)
