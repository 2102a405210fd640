import cupynumeric as cn

field = cn.linspace(0.0, 1.0, 1_000_000)
before = latest = 1.0
for _ in range(16):
    field = cn.sin(field) * before
    before, latest = latest, (cn.cos(field) * field).max()
print(float(field[5]))
