import cupynumeric as cn

state = cn.ones(500_000)
for _ in range(20):
    state = state * 0.99
print(state.sum())
