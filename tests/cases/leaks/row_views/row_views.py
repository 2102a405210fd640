import cupynumeric as cn

state = cn.ones((250, 250))
rows = []
for _ in range(12):
    state = state * 0.9  # leaks
    rows.append(state[100, :8])
print(cn.stack(rows).sum())
