"""From the paths and choices that a user gives to a run's tables."""
