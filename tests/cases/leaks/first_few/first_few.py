import cupynumeric as cn

state = cn.ones(50_000)
examples = []
for _ in range(22):
    state *= 0.9
    result = state + 1.0
    if len(examples) < 14:
        examples.append(result)
