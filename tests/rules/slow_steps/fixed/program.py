import cupynumeric as cn

field = cn.random.rand(1_000_000)
for _ in range(20):
    field = cn.sqrt(field * 0.5 + 0.1)
    field = cn.sin(field)
print(float(cn.sort(field)[500_000]))
