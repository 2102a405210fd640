import cupynumeric as cn

results = {}
for rate in range(12):
    state = cn.ones(50_000 + 1000 * rate)
    for _ in range(4):
        state = state * 0.9 + 0.01 * rate  # leaks
    results[rate] = state
    print(state.sum())
