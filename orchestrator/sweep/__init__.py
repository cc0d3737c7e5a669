"""Searching settings: Optuna proposes trials, Ray Tune runs them, and dev scores choose."""
