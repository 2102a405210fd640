"""Helpers."""


def laplace(f):
    return (
        f[:-2]
        + f[2:]
        - 2 * f[1:-1]
    )


def snapshot(f):
    return f.copy()
