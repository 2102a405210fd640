import cupynumeric as cn

speed = cn.zeros(10_000_000)
force = cn.linspace(0.0, 1.0, 10_000_000)
for _ in range(12):
    cn.add(speed, force, out=speed)
print(speed.sum())
