import cupynumeric as cn

for size in (300, 9_000):
    angles = cn.linspace(0.0, 1.0, size)
    print(cn.arctan2(angles[:, None], angles).sum())
