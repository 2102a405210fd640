import cupynumeric as cn

state = cn.linspace(0.0, 1.0, 500_000)
total = cn.zeros(500_000)
for _ in range(16):
    state = cn.sin(state)
    total += state
print(total.max() / 16)
