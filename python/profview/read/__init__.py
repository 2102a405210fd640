"""Turns the paths and options that a user gives into a run's tables."""
