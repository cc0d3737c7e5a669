"""The inference code that model folders and packed models share. It uses NumPy and no torch."""
