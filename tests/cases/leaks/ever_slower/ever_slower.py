import time

kept = []
for step in range(110):
    kept.append(b"x" * 2**20)
    time.sleep(0.01 + 0.001 * len(kept))
