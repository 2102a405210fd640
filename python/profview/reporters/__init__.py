"""What the reports say, as tables and plain data. `terminal`, `html` and `plots` draw them."""
