import cupynumeric as cn

state = cn.ones(500_000)
history = []
for _ in range(20):
    state = state * 0.99  # here
    history.append(state)
print(state.sum())
