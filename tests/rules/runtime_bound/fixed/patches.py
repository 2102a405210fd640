import cupynumeric as cn

prey = cn.ones((12, 1000)) + cn.arange(12.0)[:, None]
hunters = cn.ones((12, 1000))
rate = 1 / float(prey.sum())
for _ in range(6):
    eaten = prey * hunters
    eaten *= rate
    prey -= eaten
    hunters += eaten
print(hunters.sum())
