"""Rows of tokens laid end to end, so that no layer but attention works on padding."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

Tokens = Sequence[int]
BLOCK_TOKENS = {"cpu": 32, "cuda": 256}
"""Tokens per attention block. Small blocks save masked work on a CPU."""
STATIC_BLOCK_TOKENS = 128
SINGLE_BLOCK_TOKENS = {"cpu": 48, "cuda": 2048}
"""A batch up to this size is one block, which saves kernel launches on a GPU."""


def to_device(values: np.ndarray | Sequence, device: torch.device) -> Tensor:
    """A tensor on the device, without waiting for the work that is queued there."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Blocks(NamedTuple):
    """Whole rows gathered into blocks of one size, on which attention runs as a batch."""

    tokens: Tensor
    """[blocks, size]: the token in each place. A spare place repeats one."""
    keys: Tensor
    """[blocks, shared + size]: every prompt's tokens, then the block's. They count from 1."""
    places: Tensor
    """[tokens, 2]: each token's block, and its place there."""


class Packed(NamedTuple):
    """A batch, with one entry for each token. If it has prompts, zeros may be appended to it.

    The prompts and then the rows are its segments, numbered from 1.
    """

    ids: Tensor
    positions: Tensor
    segment: Tensor
    parent: Tensor
    """The segment of the prompt that a token's row continues, or else its own."""
    blocks: Blocks | None = None


def pack(
    rows: Sequence[Tokens],
    device: torch.device,
    prompts: Sequence[Tokens] = (),
    parents: Sequence[int] = (),
    static: bool = False,
) -> Packed:
    """Row i may continue `prompts[parents[i]]`, which is then computed once for all its rows.

    A `static` batch is for a captured graph, which cannot choose between one block and many.
    """
    segments = [*prompts, *rows]
    lengths = np.array([len(segment) for segment in segments])
    starts, numbers = np.cumsum(lengths) - lengths, np.arange(len(segments))
    parent = numbers.copy()
    parent[len(segments) - len(parents) :] = parents
    offsets = np.where(parent == numbers, 0, lengths[parent])
    segment = np.repeat(numbers, lengths)
    ids = np.fromiter(chain.from_iterable(segments), np.int64)
    positions = np.arange(len(ids)) + (offsets - starts)[segment]
    columns = to_device(np.stack([ids, positions, segment + 1, parent[segment] + 1]), device)
    if not static and len(ids) <= SINGLE_BLOCK_TOKENS[device.type]:
        return Packed(*columns)
    shared, size = int(lengths[: len(prompts)].sum()), int(lengths.max())
    size = (
        max(size, STATIC_BLOCK_TOKENS)
        if static
        else size * max(1, BLOCK_TOKENS[device.type] // size)
    )
    places = np.arange(len(ids)) + (_fill(lengths.tolist(), size) - starts)[segment]
    return Packed(*columns, _blocks(places, size, shared, device))  # type: ignore[call-arg]


def _fill(lengths: list[int], size: int) -> np.ndarray:
    """Each segment's first place. Block after block takes the longest segment that still fits."""
    left = sorted(range(len(lengths)), key=lengths.__getitem__)
    firsts, place, end = np.empty(len(lengths), np.int64), 0, size
    while left:
        if fitting := bisect_right(left, end - place, key=lengths.__getitem__):
            chosen = left.pop(fitting - 1)
            firsts[chosen], place = place, place + lengths[chosen]
        else:
            place, end = end, end + size
    return firsts


def _blocks(places: np.ndarray, size: int, shared: int, device: torch.device) -> Blocks:
    tokens = np.full((places.max() // size + 1, size), -1)
    tokens.flat[places] = np.arange(len(places))
    prompts = np.tile(np.arange(shared), (len(tokens), 1))
    keys = np.hstack([prompts, np.where(tokens < shared, -1, tokens)])
    tokens = np.where(tokens < 0, tokens[:, :1], tokens)
    arrays = tokens, keys + 1, np.stack(np.divmod(places, size), 1)
    return Blocks(*(to_device(array, device) for array in arrays))


def token_batches(lengths: Sequence[int], budget: int) -> list[slice]:
    """Consecutive rows in groups of at most `budget` tokens, or of one row if that is longer."""
    groups, start, used = [], 0, 0
    for index, length in enumerate(lengths):
        if used and used + length > budget:
            groups.append(slice(start, index))
            start, used = index, 0
        used += length
    return [*groups, slice(start, len(lengths))] if len(lengths) else []
