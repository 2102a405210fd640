import cupynumeric as np


def add_source(field):
    return field + np.ones(800)


print(float(add_source(np.ones((800, 800))).sum()))
