import cupynumeric as cn

prey = cn.ones((16, 1000)) + cn.arange(16.0)[:, None]
hunters = cn.ones((16, 1000))
rate = 1 / float(prey.sum())
for _ in range(6):
    eaten = prey * hunters
    eaten *= rate
    prey -= eaten
    hunters += eaten
print(hunters.sum())
