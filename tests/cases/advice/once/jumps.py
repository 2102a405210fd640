import cupynumeric as cn

counts = cn.ones((24, 2_000_000), dtype="int32")
price = cn.linspace(0.0, 1.0, 2_000_000)
for step in range(24):
    price = price * counts[step]
print(float(price[5]))
