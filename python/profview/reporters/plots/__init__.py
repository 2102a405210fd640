"""Plotly figures as plain dicts, so that writing a page need not import plotly."""
