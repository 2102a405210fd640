import cupynumeric as cn

grid = cn.linspace(0.0, 1.0, 50_000)
tiles = {at: grid + at for at in range(1, 13)}
for at in range(1, 13):
    tiles[at] = cn.sqrt(tiles[at])
print(grid.sum())
