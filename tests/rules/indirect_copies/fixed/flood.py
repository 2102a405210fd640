import cupynumeric as cn

depth = cn.sin(cn.linspace(0.0, 9000.0, 4_000_000))
floor = cn.full(4_000_000, 0.25)
for _ in range(8):
    depth -= 0.3
    depth = cn.where(depth < 0.0, floor, depth)
print(depth.sum())
