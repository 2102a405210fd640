import cupynumeric as cn

prey = [cn.full(1000, 1.0 + patch) for patch in range(12)]
hunters = [cn.ones(1000) for _ in range(12)]
rate = 1 / float(sum(prey).sum())
for _ in range(6):
    for x, y in zip(prey, hunters, strict=True):
        eaten = x * y
        eaten *= rate
        x -= eaten
        y += eaten
print(sum(hunters).sum())
