import cupynumeric as cn

field = cn.linspace(0.0, 1.0, 2_000_000)
for _ in range(20):
    field = cn.sin(field) * 0.999
print(float((cn.exp(field) * field).sum()))
