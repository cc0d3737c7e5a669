"""Rows of tokens laid end to end, so that no layer works on padding.

Only attention needs to know where a row ends. It runs on blocks of whole rows, under a mask.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

Tokens = Sequence[int]
BLOCK_TOKENS = {"cpu": 64, "cuda": 2048}
"""Masked pairs cost arithmetic, and blocks cost launches: a CPU minds one, a GPU the other."""


def to_device(values: np.ndarray | Sequence, device: torch.device) -> Tensor:
    """A tensor on the device, without waiting for the work that is queued there."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def compute_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 on GPUs that have it. On most CPUs it is far slower than float32."""
    fast = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if fast else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


class Packed:
    """A batch. Row i may continue `prompts[parents[i]]`, which is then computed once for all.

    The prompts come first, and each counts as a segment, like a row.
    """

    def __init__(
        self,
        rows: Sequence[Tokens],
        device: torch.device,
        prompts: Sequence[Tokens] = (),
        parents: Sequence[int] = (),
    ) -> None:
        segments = [*prompts, *rows]
        self.lengths = np.array([len(segment) for segment in segments])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.shared = int(self.lengths[: len(prompts)].sum())
        parent = np.full(len(segments), -1)
        parent[len(segments) - len(parents) :] = parents
        offsets = np.where(parent < 0, 0, self.lengths[parent])
        segment = np.repeat(np.arange(len(segments)), self.lengths)
        ids = np.fromiter(chain.from_iterable(segments), np.int64)
        positions = np.arange(len(ids)) + (offsets - self.starts)[segment]
        columns = to_device(np.stack([ids, positions, segment, parent[segment]]), device)
        self.ids, self.positions, self.segment, self.parent = columns
        self.blocks = _blocks(self.lengths.tolist(), len(prompts), BLOCK_TOKENS[device.type])


class Attention:
    """Attention within each row of a batch, to its prompt, and to a learned prefix."""

    def __init__(self, batch: Packed, causal: bool, prefix_length: int, dtype: torch.dtype) -> None:
        self.blocks, self.shared = batch.blocks, batch.shared
        self.masks: list[Tensor] = []
        columns = (batch.segment, batch.parent, batch.positions)
        blocks = zip(*(column.split(self.blocks) for column in columns), strict=True)
        for index, (segment, parent, position) in enumerate(blocks):
            seen = segment[:, None] == segment
            if causal:
                seen &= position[:, None] >= position
            if not index:
                seen |= parent[:, None] == segment
            elif self.shared:
                seen = torch.cat([parent[:, None] == batch.segment[: self.shared], seen], 1)
            self.masks.append(additive(pad(seen, (prefix_length, 0), value=True), dtype))

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, prefix: Tensor | None) -> Tensor:
        """[tokens, heads, width] each and a prefix of [2, length, heads, width] to [tokens, d]."""
        outputs = []
        keys, values = key.split(self.blocks), value.split(self.blocks)
        front = [] if prefix is None else [tuple(prefix.to(value.dtype))]
        for index, (queries, mask) in enumerate(
            zip(query.split(self.blocks), self.masks, strict=True)
        ):
            parts = [*front, (keys[index], values[index])]
            k, v = (torch.cat(part) if front else part[0] for part in zip(*parts, strict=True))
            q, k, v = (tensor.transpose(0, 1)[None] for tensor in (queries, k, v))
            outputs.append(attend(q, k, v, mask)[0].transpose(0, 1).flatten(1))
            if not index and self.shared:
                front.append((keys[0][: self.shared], values[0][: self.shared]))
        return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Fused attention on [batch, heads, tokens, width]; heads may share keys and values."""
    if (group := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    return scaled_dot_product_attention(query, key, value, mask)


def additive(seen: Tensor, dtype: torch.dtype) -> Tensor:
    """A mask of 0 and minus infinity, its rows aligned in memory as fused GPU kernels need."""
    mask = seen.new_full((*seen.shape[:-1], -(-seen.shape[-1] // 16) * 16), -torch.inf, dtype=dtype)
    return mask[..., : seen.shape[-1]].masked_fill_(seen, 0)


def token_batches(lengths: Sequence[int], budget: int) -> list[slice]:
    """Consecutive rows in groups of at most `budget` tokens, or of one row if that is longer."""
    groups, start, used = [], 0, 0
    for index, length in enumerate(lengths):
        if used and used + length > budget:
            groups.append(slice(start, index))
            start, used = index, 0
        used += length
    return [*groups, slice(start, len(lengths))] if len(lengths) else []


def _blocks(lengths: list[int], prompts: int, budget: int) -> list[int]:
    """The number of tokens in each block. All prompts are in the first."""
    lengths = [sum(lengths[:prompts]), *lengths[prompts:]]
    return [sum(lengths[group]) for group in token_batches(lengths, budget)]
