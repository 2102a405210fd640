import cupynumeric as cn


def shifted(array, shift):
    return array + shift


state = cn.ones(50_000)
weights = shifted(state, 2.0)
for _ in range(130):
    state += weights
results = [shifted(state, shift) for shift in range(1, 6)]
