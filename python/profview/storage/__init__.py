"""Parquet folders: their layout, and converting logs into them."""
