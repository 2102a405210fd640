import cupynumeric as cn

links = cn.full((8000, 8000), 1 / 8000)
for _ in range(8):
    links = links @ links
print(links.sum())
