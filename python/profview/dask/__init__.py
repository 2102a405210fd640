"""Reads a run on the workers of a Dask cluster."""
