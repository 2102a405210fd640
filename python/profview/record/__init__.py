"""Runs a job, and collects its evidence in a folder."""
