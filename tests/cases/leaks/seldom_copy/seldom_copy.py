import cupynumeric as cn

state = cn.ones(50_000)
kept = []
for step in range(60):
    state *= 0.99
    if step % 12 == 0:
        kept.append(state + 1.0)  # leaks
state += 1.0
state += state
print(state.sum())
