import cupynumeric as cn

labels, guesses = cn.arange(16.0), cn.zeros(16)
right = 0
for _ in range(6):
    guesses = guesses + 1.0
    for i in range(16):
        if labels[i] == guesses[i]:
            right += 1
print(right)
