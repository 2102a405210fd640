import cupynumeric as cn

state = cn.ones(50_000)
frames = []
for step in range(1, 24):
    state *= 0.9
    frames.append(state + 1.0)
    if step % 10 == 0:
        print(cn.stack(frames).mean())
