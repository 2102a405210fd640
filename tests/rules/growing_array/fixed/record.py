import cupynumeric as cn

state = cn.linspace(0.0, 1.0, 1_000_000)
frames = cn.zeros((21, 1_000_000))
for step in range(20):
    state = cn.sin(state)
    frames[step + 1] = state
print(frames.sum())
