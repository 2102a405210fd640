"""Parquet folders: their layout, and converting logs into them. Dask, which does that and more."""
