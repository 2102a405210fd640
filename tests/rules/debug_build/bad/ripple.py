import cupynumeric as cn

ripple = cn.linspace(0.0, 1.0, 2_000_000)
for _ in range(20):
    ripple = cn.sin(ripple)
print(ripple.sum())
