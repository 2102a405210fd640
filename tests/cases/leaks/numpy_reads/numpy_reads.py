import cupynumeric as cn

import numpy as np

state = cn.ones(50_000)
frames = []
for _ in range(14):
    state *= 0.9
    frames.append(state + 1.0)
print(max(np.asarray(frame).max() for frame in frames))
