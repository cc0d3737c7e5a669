"""Search spaces and their loader."""
