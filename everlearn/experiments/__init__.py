"""Runs, studies and sweeps from Python, and their results."""
