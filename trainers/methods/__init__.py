"""Continual-learning methods, one to a file. See `base.Method` for the contract."""
