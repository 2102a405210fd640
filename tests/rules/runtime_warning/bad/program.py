import cupynumeric as cn

level = cn.linspace(0.0, 1.0, 2_000_000)
floor, ceiling = level / 4, level / 2 + 0.3
for _ in range(25):
    level = level.clip(floor, ceiling)  # here
print(float(level.sum()))
