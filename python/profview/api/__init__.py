"""The Python interface. `profview` itself exports the public names."""
