import cupynumeric as cn

signal = cn.linspace(0.0, 1.0, 500_000)
window = cn.zeros(500_000)
total = 0.0
for end in range(300_000, 500_000, 12_500):
    cn.sqrt(signal[:end], out=window[:end])
    total += window.sum()
print(total)
