import cupynumeric as cn

grid = cn.linspace(0.0, 1.0, 2_000_000)
speed = cn.zeros(grid.size)
drive = cn.sin(40.0 * grid)
for _ in range(20):
    speed = cn.sin(speed + drive)
print(float(speed.sum()))
