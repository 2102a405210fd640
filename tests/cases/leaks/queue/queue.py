import cupynumeric as cn

from collections import deque

state = cn.ones(50_000)
recent = deque(maxlen=20)
for _ in range(24):
    state *= 0.9
    recent.append(state + 1.0)
