import os
import signal
import time

import cupynumeric as cn

for step in range(60):
    float(cn.sin(cn.ones(2_000_000 + 1000 * step)).sum())
    time.sleep(0.15)
os.kill(os.getpid(), signal.SIGKILL)
