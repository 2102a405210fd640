import cupynumeric as cn

state = cn.ones(50_000)
for _ in range(70):
    state = cn.sin(state)
powers = [state**power for power in range(3, 9)]
