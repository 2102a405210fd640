"""Plotly figures as plain dicts, so that writing a page never imports plotly."""
