"""Packing: concatenating rows of tokens, so that only attention has to work on padding.

For attention, whole rows are grouped into blocks of equal size, and a mask separates the rows
within a block.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

Tokens = Sequence[int]
BLOCK_TOKENS = {"cpu": 32, "cuda": 256}
"""Tokens per attention block. Small blocks save masked work on a CPU, and large ones save kernel
launches on a GPU."""
STATIC_BLOCK_TOKENS = 128
"""Tokens per attention block in a batch for a CUDA graph."""
SINGLE_BLOCK_TOKENS = {"cpu": 48, "cuda": 2048}
"""A batch up to this size is one block, which saves kernel launches on a GPU."""


def to_device(values: np.ndarray | Sequence, device: torch.device) -> Tensor:
    """Copy values to the device as a tensor, without synchronising it."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Blocks(NamedTuple):
    """The indices that gather whole rows into blocks of equal size, for batched attention."""

    tokens: Tensor
    """[blocks, size]: the index of each position's token. Padding repeats the block's first."""
    keys: Tensor
    """[blocks, prompt tokens + size]: the tokens of all prompts, then the block's own. The indices
    start at 1, and 0 is padding."""
    places: Tensor
    """[tokens, 2]: each token's block, and its position within that block."""


class Packed(NamedTuple):
    """A packed batch, with one entry for each token.

    Each prompt and each row is a segment. The segments are numbered from 1, prompts first. A batch
    that has prompts may be padded with zeros.
    """

    ids: Tensor
    positions: Tensor
    segment: Tensor
    parent: Tensor
    """The segment of the prompt that a token's row continues, or its own if there is none."""
    blocks: Blocks | None = None
    """None if the whole batch is one block."""


def pack(
    rows: Sequence[Tokens],
    device: torch.device,
    prompts: Sequence[Tokens] = (),
    parents: Sequence[int] = (),
    static: bool = False,
) -> Packed:
    """Pack rows of tokens into one batch.

    Row i may continue `prompts[parents[i]]`, which is then computed once for all its rows. A
    `static` batch is for a CUDA graph. It always has `blocks`, since a graph cannot branch.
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
    prompt_tokens, size = int(lengths[: len(prompts)].sum()), int(lengths.max())
    if static:
        size = max(size, STATIC_BLOCK_TOKENS)
    else:
        size *= max(1, BLOCK_TOKENS[device.type] // size)
    places = np.arange(len(ids)) + (_assign_to_blocks(lengths.tolist(), size) - starts)[segment]
    return Packed(*columns, _blocks(places, size, prompt_tokens, device))  # type: ignore[call-arg]


def _assign_to_blocks(lengths: list[int], size: int) -> np.ndarray:
    """Assign segments to blocks, and return where each starts in the concatenated blocks.

    Each block repeatedly takes the longest remaining segment that fits.
    """
    left = sorted(range(len(lengths)), key=lengths.__getitem__)
    firsts, place, end = np.empty(len(lengths), np.int64), 0, size
    while left:
        if fitting := bisect_right(left, end - place, key=lengths.__getitem__):
            chosen = left.pop(fitting - 1)
            firsts[chosen], place = place, place + lengths[chosen]
        else:
            place, end = end, end + size
    return firsts


def _blocks(places: np.ndarray, size: int, prompt_tokens: int, device: torch.device) -> Blocks:
    tokens = np.full((places.max() // size + 1, size), -1)
    tokens.flat[places] = np.arange(len(places))
    prompts = np.tile(np.arange(prompt_tokens), (len(tokens), 1))
    keys = np.hstack([prompts, np.where(tokens < prompt_tokens, -1, tokens)])
    tokens = np.where(tokens < 0, tokens[:, :1], tokens)
    arrays = tokens, keys + 1, np.stack(np.divmod(places, size), 1)
    return Blocks(*(to_device(array, device) for array in arrays))


def token_batches(lengths: Sequence[int], budget: int) -> list[slice]:
    """Split consecutive rows into groups of at most `budget` tokens.

    A longer row gets a group of its own.
    """
    groups, start, used = [], 0, 0
    for index, length in enumerate(lengths):
        if used and used + length > budget:
            groups.append(slice(start, index))
            start, used = index, 0
        used += length
    return [*groups, slice(start, len(lengths))] if len(lengths) else []
