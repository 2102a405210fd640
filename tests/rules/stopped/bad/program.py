import time

import cupynumeric as np

field = np.ones(1000)
for step in range(20):
    field = field + step
    time.sleep(0.5)
