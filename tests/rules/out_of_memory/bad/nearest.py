import cupynumeric as cn

points = cn.linspace(0.0, 1.0, 8000)
sensors = cn.linspace(0.0, 1.0, 8000) ** 2
gaps = points[:, None] - sensors  # here
print(abs(gaps).min(axis=1).mean())
