"""Digests and random streams that are the same in every process and every task order."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """Twenty hexadecimal digits that identify any JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def derive_seed(seed: int, task: str, purpose: str) -> int:
    """A 60-bit seed for one use in one task, whatever the task's position in a stream."""
    return int(digest(seed, task, purpose)[:15], 16)


def derive_rng(seed: int, task: str, purpose: str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, task, purpose))
