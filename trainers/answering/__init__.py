"""What follows the encoder, in NumPy: model folders and packed models share it. No torch."""
