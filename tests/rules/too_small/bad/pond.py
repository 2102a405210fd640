import cupynumeric as cn

height = cn.zeros((60, 60))
height[0] = 1.0
for _ in range(150):
    height[1:] += 0.2 * (height[:-1] - height[1:])
print(float(height.sum()))
