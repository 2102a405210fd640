import cupynumeric as cn

state = cn.ones(50_000)
frames = []
for _ in range(16):
    state *= 0.9
    frames.append(state + 1.0)  # leaks
frames.clear()
for _ in range(8):
    state *= 0.9
