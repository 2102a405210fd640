import cupynumeric as cn

patches = [cn.full(25_000, 1.0 + patch) for patch in range(6)]
for _ in range(25):
    patches = [cn.sin(cn.cos(patch)) for patch in patches]
print(float(sum(patches).sum()))
