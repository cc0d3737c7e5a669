"""One task stream in one process: data, models, methods and the loop that joins them."""
