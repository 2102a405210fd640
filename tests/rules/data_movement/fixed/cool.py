import cupynumeric as cn
import numpy

start = numpy.linspace(0.0, 1.0, 4_000_000)
level = cn.asarray(start).copy()
for _ in range(20):
    level *= 0.999
    level += 0.001
print(float(level.sum()))
