import importlib
import time

kept = []
for step in range(200):
    kept.append(b"x" * 2**20)
    if name := {60: "numpy", 140: "duckdb"}.get(step):
        importlib.import_module(name)
    time.sleep(0.05)
