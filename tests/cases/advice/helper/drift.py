import cupynumeric as np


def energy(u):
    return (0.5 * u**2).sum()


u = np.ones(600_000)
for _ in range(12):
    u *= 0.99
    total = float(energy(u))
