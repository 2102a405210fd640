import importlib

for name in ("numpy", "IPython", "distributed", "duckdb", "polars", "jupyter_server.serverapp"):
    importlib.import_module(name)
