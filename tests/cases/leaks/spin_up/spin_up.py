import cupynumeric as cn

state = cn.ones(50_000)
spin_up = []
for _ in range(10):
    state *= 0.9
    spin_up.append(state + 1.0)
for _ in range(30):
    state = cn.sin(state)
