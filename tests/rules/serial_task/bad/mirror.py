import cupynumeric as cn

wave = cn.linspace(0.0, 1.0, 10_000_000)
total = cn.zeros(10_000_000)
for step in range(10):
    mirrored = cn.flip(wave)  # here
    total += step * mirrored
print(total.sum())
