import os
from collections import deque

import cupynumeric as cn

history, recent = [], deque(maxlen=3)
state = cn.ones(500_000)
for _ in range(30):
    state = cn.cos(state)
    recent.append(state + 1)
    history.append(state * 2)  # the leak
    change = state.max()
    if change < 0:
        break
os.kill(os.getpid(), 9)
