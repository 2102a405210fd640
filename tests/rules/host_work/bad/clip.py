import cupynumeric as cn

field = cn.linspace(0.0, 1.0, 3_000_000)
for _ in range(6):
    field = cn.sin(field) * 1.5
    field = cn.array([min(value, 0.9) for value in field.tolist()])  # here
print(field.sum())
