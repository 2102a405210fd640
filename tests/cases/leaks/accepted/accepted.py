import cupynumeric as cn

import random

random.seed(2300)
state = cn.ones(50_000)
accepted = []
for _ in range(60):
    state = state * 0.99  # leaks
    if random.random() < 0.5:
        accepted.append(state)
