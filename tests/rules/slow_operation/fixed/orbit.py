import cupynumeric as cn

east = cn.linspace(-3.0, 3.0, 3_000_000)
north = cn.linspace(1.0, 2.0, 3_000_000)
for _ in range(10):
    radius = cn.sqrt(east * east + north * north)
    east -= 0.01 * north / radius
print(float(east.sum()))
