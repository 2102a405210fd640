import cupynumeric as cn

score = cn.linspace(0.1, 1.0, 2_000_000)
for _ in range(12):
    score = cn.tanh(cn.exp(score))
print(float(score.sum()))
