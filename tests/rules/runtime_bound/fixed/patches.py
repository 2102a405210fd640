import cupynumeric as cn

patches = cn.stack([cn.full(300_000, 1.0 + patch) for patch in range(6)])
for _ in range(25):
    patches = cn.sin(cn.cos(patches))
print(float(patches.sum()))
