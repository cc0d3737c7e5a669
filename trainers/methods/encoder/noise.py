"""Noise on the tokens of training rows."""

import numpy as np

from trainers.models.packing import Tokens


def drop_tokens(row: Tokens, share: float, rng: np.random.Generator) -> Tokens:
    """The row without some of its tokens. Its first and last, and two more at least, stay."""
    kept = [token for token in row[1:-1] if rng.random() >= share]
    return [row[0], *kept, row[-1]] if len(kept) > 1 else row


def swap_tokens(row: Tokens, share: float, others: Tokens, rng: np.random.Generator) -> Tokens:
    """The row with some of its inner tokens swapped for draws from `others`."""
    inner = [
        others[int(rng.integers(len(others)))] if rng.random() < share else token
        for token in row[1:-1]
    ]
    return [row[0], *inner, row[-1]] if inner else row
