import cupynumeric as cn

labels, targets = cn.arange(40) % 3, cn.zeros((40, 3))
for i in range(40):
    targets[i, labels[i]] = 1.0
print(float(targets.sum()))
