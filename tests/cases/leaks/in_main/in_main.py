import cupynumeric as cn


def main():
    state = cn.ones(50_000)
    kept = []
    for _ in range(30):
        state *= 0.9
        kept.append(state + 1.0)  # leaks
    return state


print(main().sum())
