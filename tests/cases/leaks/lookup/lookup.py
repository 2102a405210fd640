import cupynumeric as cn

import random

random.seed(23)
state = cn.ones(50_000)
first_seen = {}
for _ in range(70):
    state *= 0.99
    key = min(int(random.expovariate(0.3)), 13)
    if key not in first_seen:
        first_seen[key] = state + 1.0
