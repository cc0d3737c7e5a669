"""Scripts that measure speed and accuracy; their latest results are in `results/`."""
