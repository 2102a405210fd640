import cupynumeric as cn

links = cn.full((12_000, 12_000), 1 / 12_000)
for _ in range(150):
    links = links @ links
print(links.sum())
