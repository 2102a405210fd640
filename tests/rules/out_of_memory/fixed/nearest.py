import cupynumeric as cn

points = cn.linspace(0.0, 1.0, 8000)
sensors = cn.linspace(0.0, 1.0, 8000) ** 2
nearest = cn.zeros(8000)
for start in range(0, 8000, 1000):
    gaps = points[start : start + 1000, None] - sensors
    nearest[start : start + 1000] = abs(gaps).min(axis=1)
print(nearest.mean())
