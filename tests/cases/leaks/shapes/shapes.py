import time

import cupynumeric as cn

for step in range(50):
    values = cn.arange(1_000_000 + 20_000 * step)
    float(cn.sort(values).sum())
    time.sleep(0.15)
