"""Runs many streams: planning, Ray, Optuna, MLflow, statistics and reports."""

from pathlib import Path

INSTALLED_AT = str(Path(__file__).parents[1])
"""The folder that holds Everlearn's packages. Child processes put it first on their path."""
