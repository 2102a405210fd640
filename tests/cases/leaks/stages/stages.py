import cupynumeric as cn

state = cn.ones(50_000)
stages = []
for _ in range(3):
    for _ in range(15):
        state *= 0.99
    stages.append([state + field for field in range(1, 7)])
