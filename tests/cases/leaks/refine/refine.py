import cupynumeric as cn

solutions = {}
for level in range(8):
    x = cn.linspace(0.0, 1.0, 30_000 + 9_000 * level)
    u = cn.zeros_like(x)
    for _ in range(3):
        u = 0.5 * (u + cn.cos(x))
    solutions[level] = u
    print(level, float(u.max()))
