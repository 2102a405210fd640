import cupynumeric as cn

image = cn.ones((100, 7000))
gain = cn.linspace(1.0, 2.0, 7000)
image *= gain
print((image.T @ image).sum())
