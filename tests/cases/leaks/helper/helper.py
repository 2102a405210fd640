import cupynumeric as cn


def scaled(array):
    return array * 0.5  # leaks


weights = scaled(cn.ones(50_000))
state = cn.ones(50_000)
for _ in range(40):
    state += weights
kept = []
for _ in range(10):
    state += weights
    kept.append(scaled(state))
