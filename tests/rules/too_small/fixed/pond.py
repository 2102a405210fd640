import cupynumeric as cn

height = cn.zeros((1500, 1500))
height[0] = 1.0
for _ in range(50):
    height[1:] += 0.2 * (height[:-1] - height[1:])
print(float(height.sum()))
