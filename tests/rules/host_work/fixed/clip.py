import cupynumeric as cn

field = cn.linspace(0.0, 1.0, 3_000_000)
for _ in range(6):
    field = cn.sin(field) * 1.5
    field = cn.minimum(field, 0.9)
print(field.sum())
