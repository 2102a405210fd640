"""A run as files for other tools: a module for each format."""
