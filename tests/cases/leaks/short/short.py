import cupynumeric as cn

state = cn.ones(5_000_000)
kept = []
for _ in range(4):
    state *= 0.9
    kept.append(state + 1.0)  # leaks
