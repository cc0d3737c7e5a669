"""Attention on a packed batch. A token sees its own row, that row's prompt and a learned prefix."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from trainers.models.packing import Packed
from trainers.models.prefix_adapter import PrefixAdapter

ALIGNMENT = 16
"""CPU and GPU attention kernels are fastest when the number of keys is a multiple of this."""
PositionBias = Callable[[Tensor], Tensor]
"""Maps relative positions (key minus query) as [blocks, queries, keys] to a bias for each head."""


class AttentionOptions(NamedTuple):
    """The attention options of one layer of a backbone."""

    scale: float | None = None
    causal: bool = False
    window: int | None = None
    """With a sliding window, a token sees only those fewer than this many positions away."""
    bias: PositionBias | None = None


LayerAttention = Callable[[int, Tensor, Tensor, Tensor, AttentionOptions], Tensor]
"""Maps a layer's index and its queries, keys and values to the attention output.

All four tensors are [tokens, heads, width].
"""


class PackedAttention:
    """The `LayerAttention` for one packed batch. Layers with equal options share a mask."""

    def __init__(self, batch: Packed, modules: PrefixAdapter) -> None:
        self.batch, self.modules = batch, modules
        self.masks: dict[AttentionOptions, Tensor] = {}
        if batch.blocks is not None:
            padding = -(modules.prefix_length + batch.blocks.keys.shape[1]) % ALIGNMENT
            keys, (block, place) = pad(batch.blocks.keys, (0, padding)), batch.blocks.places.T
            # Padding keys are masked, so they may point at any token. They point at different ones,
            # because a GPU adds up the gradients for a single token serially.
            filler = torch.arange(keys.shape[1], device=keys.device) % len(batch.ids)
            self.keys, self.is_key = (keys - 1).where(keys > 0, filler), keys > 0
            self.is_key[:, 0].fill_(True)  # a block of padding must attend to something
            self.places = place.add(block, alpha=batch.blocks.tokens.shape[1])

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions
    ) -> Tensor:
        if options not in self.masks:
            self.masks[options] = self._mask(options, value.dtype)
        query, key, value = self._queries(query), self._keys(key), self._keys(value)
        if (prefix := self.modules.prefix(layer)) is not None:
            front = prefix.to(value.dtype)[:, None].expand(-1, len(key), -1, -1, -1)
            key, value = torch.cat([front[0], key], 1), torch.cat([front[1], value], 1)
        query, key, value = (part.transpose(1, 2) for part in (query, key, value))
        found = attend(query, key, value, self.masks[options], options.scale).transpose(1, 2)
        blocks = self.batch.blocks
        return found[0] if blocks is None else found.flatten(0, 1).index_select(0, self.places)

    def _queries(self, values: Tensor) -> Tensor:
        """Gather [tokens, ...] into [blocks, queries, ...]."""
        blocks = self.batch.blocks
        return values[None] if blocks is None else _gather(values, blocks.tokens)

    def _keys(self, values: Tensor) -> Tensor:
        """Gather [tokens, ...] into [blocks, keys, ...]."""
        return values[None] if self.batch.blocks is None else _gather(values, self.keys)

    def _mask(self, options: AttentionOptions, dtype: torch.dtype) -> Tensor:
        """Build the additive attention mask, including any position bias."""
        batch, front = self.batch, (self.modules.prefix_length, 0)
        segments = self._keys(batch.segment)[:, None]
        visible = self._queries(batch.segment)[..., None] == segments
        visible |= self._queries(batch.parent)[..., None] == segments
        if batch.blocks is not None:
            visible &= self.is_key[:, None]
        relative_positions = (
            self._keys(batch.positions)[:, None] - self._queries(batch.positions)[..., None]
        )
        if options.causal:
            visible &= relative_positions <= 0
        if options.window:
            visible &= relative_positions.abs() < options.window
        mask = additive_mask(pad(visible, front, value=True)[:, None], dtype)
        # The prefix has no position, so it gets no bias.
        return (
            mask
            if options.bias is None
            else mask + pad(options.bias(relative_positions).to(dtype), front)
        )


def _gather(values: Tensor, places: Tensor) -> Tensor:
    return values.index_select(0, places.flatten()).unflatten(0, places.shape)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """Scaled dot-product attention on [batch, heads, tokens, width], with grouped-query support."""
    if (group := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    if query.is_cpu and query.dtype == torch.bfloat16 and query.shape[2] > 1:
        # torch's fused kernel is several times slower here, above all in its backward pass.
        scores = torch.add(mask, query @ key.mT, alpha=scale or query.shape[3] ** -0.5)
        return scores.float().softmax(3).to(value.dtype) @ value
    return scaled_dot_product_attention(query, key, value, mask, scale=scale)


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Turn a boolean mask into 0 and minus infinity, with rows aligned for fused GPU kernels."""
    keys = visible.shape[-1]
    mask = visible.new_full(
        (*visible.shape[:-1], keys + -keys % ALIGNMENT), -torch.inf, dtype=dtype
    )
    return mask[..., :keys].masked_fill_(visible, 0)
