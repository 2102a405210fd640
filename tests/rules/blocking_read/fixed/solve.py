import cupynumeric as cn

x = cn.linspace(0.0, 1.0, 800_000)
for step in range(30):
    gap = cn.cos(x) - x
    x += gap
    if step % 10 == 9 and abs(gap).max() < 1e-9:
        break
print(x.sum())
