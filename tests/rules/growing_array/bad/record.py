import cupynumeric as cn

state = cn.linspace(0.0, 1.0, 1_000_000)
frames = cn.zeros((1, 1_000_000))
for _ in range(20):
    state = cn.sin(state)
    frames = cn.vstack([frames, state])  # here
print(frames.sum())
