import cupynumeric as cn

field = cn.random.rand(1_000_000)
for step in range(20):
    field = cn.sqrt(field * 0.5 + 0.1)
    field = cn.sin(field)
    if step % 5 == 4:
        middle = float(cn.sort(field)[500_000])  # here
print(middle)
