import cupynumeric as cn

counts = cn.ones(2_000_000, dtype="int32")
price = cn.linspace(0.0, 1.0, 2_000_000)
for _ in range(40):
    price = price * counts
print(float(price[5]))
