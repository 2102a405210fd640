import cupynumeric as cn

state = cn.linspace(0.0, 1.0, 500_000)
frames = []
for _ in range(16):
    state = cn.sin(state)  # here
    frames.append(state)
print(sum(frames).max() / 16)
