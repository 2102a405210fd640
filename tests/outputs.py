"""Reads the files that profview writes, whatever their format."""

import base64
import re
import zlib

import duckdb
import polars as pl


def readable(path):
    """A file's text, with what is compressed in it unpacked."""
    if path.suffix == ".parquet":
        return str(pl.read_parquet(path).rows())
    if path.suffix == ".duckdb":
        with duckdb.connect(path) as database:
            names = database.sql("SHOW TABLES").fetchall()
            return str([database.table(name).fetchall() for (name,) in names])
    text = path.read_text("utf-8")
    blobs = re.findall(r'"([\w+/=]{20,})"', text) if text.startswith("profviewData") else []
    return text + str([zlib.decompress(base64.b64decode(blob), -zlib.MAX_WBITS) for blob in blobs])
