import cupynumeric as cn

import numpy as np

fields = [cn.full(50_000, float(at)) for at in range(6)]
kept = []
for step in range(30):
    fields[step % 6] *= 0.9
    kept.append(fields[0] + 1.0)  # leaks
print(max(np.asarray(field).max() for field in fields))
