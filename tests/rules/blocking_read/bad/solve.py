import cupynumeric as cn

x = cn.linspace(0.0, 1.0, 800_000)
for _ in range(30):
    gap = cn.cos(x) - x
    x += gap
    if abs(gap).max() < 1e-9:  # here
        break
print(x.sum())
