import time

losses = []
for epoch in range(16):
    batch = b"b" * 40_000_000
    time.sleep(0.22)
    losses.append(batch[:3_000_000])
    del batch
    time.sleep(0.18)
report = b"".join(losses) * 2
time.sleep(0.5)
