"""Attention on a packed batch: within each row, to the row's prompt, and to a learned prefix."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from trainers.models.packing import Packed
from trainers.models.prefix_adapter import PrefixAdapter

ALIGNMENT = 16
"""Kernels on both kinds of device want the number of keys in multiples of this."""
PositionBias = Callable[[Tensor], Tensor]
"""From keys' positions minus queries' as [blocks, queries, keys], to a bias for each head."""


class Style(NamedTuple):
    """How one layer of a backbone attends."""

    scale: float | None = None
    causal: bool = False
    window: int | None = None
    """A token sees those that are fewer than this many positions away."""
    bias: PositionBias | None = None


LayerAttention = Callable[[int, Tensor, Tensor, Tensor, Style], Tensor]
"""From a layer's number and its queries, keys and values, to its attention's output.

All four tensors are [tokens, heads, width].
"""


class PackedAttention:
    """A `LayerAttention`. Layers of one style share their mask."""

    def __init__(self, batch: Packed, modules: PrefixAdapter) -> None:
        self.batch, self.modules = batch, modules
        self.masks: dict[Style, Tensor] = {}
        if batch.blocks is not None:
            spare = -(modules.prefix_length + batch.blocks.keys.shape[1]) % ALIGNMENT
            keys, (block, place) = pad(batch.blocks.keys, (0, spare)), batch.blocks.places.T
            # Spare keys are spread over the tokens, or a GPU would add their gradients in turn.
            anywhere = torch.arange(keys.shape[1], device=keys.device) % len(batch.ids)
            self.keys, self.is_key = (keys - 1).where(keys > 0, anywhere), keys > 0
            self.is_key[:, 0].fill_(True)  # a block of padding must attend to something
            self.places = place.add(block, alpha=batch.blocks.tokens.shape[1])

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, style: Style
    ) -> Tensor:
        if style not in self.masks:
            self.masks[style] = self._mask(style, value.dtype)
        query, key, value = self._queries(query), self._keys(key), self._keys(value)
        if (prefix := self.modules.prefix(layer)) is not None:
            front = prefix.to(value.dtype)[:, None].expand(-1, len(key), -1, -1, -1)
            key, value = torch.cat([front[0], key], 1), torch.cat([front[1], value], 1)
        query, key, value = (part.transpose(1, 2) for part in (query, key, value))
        found = attend(query, key, value, self.masks[style], style.scale).transpose(1, 2)
        blocks = self.batch.blocks
        return found[0] if blocks is None else found.flatten(0, 1).index_select(0, self.places)

    def _queries(self, values: Tensor) -> Tensor:
        """From [tokens, ...] to [blocks, queries, ...]."""
        blocks = self.batch.blocks
        return values[None] if blocks is None else _gather(values, blocks.tokens)

    def _keys(self, values: Tensor) -> Tensor:
        return values[None] if self.batch.blocks is None else _gather(values, self.keys)

    def _mask(self, style: Style, dtype: torch.dtype) -> Tensor:
        batch, front = self.batch, (self.modules.prefix_length, 0)
        segments = self._keys(batch.segment)[:, None]
        seen = self._queries(batch.segment)[..., None] == segments
        seen |= self._queries(batch.parent)[..., None] == segments
        if batch.blocks is not None:
            seen &= self.is_key[:, None]
        ahead = self._keys(batch.positions)[:, None] - self._queries(batch.positions)[..., None]
        if style.causal:
            seen &= ahead <= 0
        if style.window:
            seen &= ahead.abs() < style.window
        mask = additive(pad(seen, front, value=True)[:, None], dtype)
        # The prefix has no position, so it gets no bias.
        return mask if style.bias is None else mask + pad(style.bias(ahead).to(dtype), front)


def _gather(values: Tensor, places: Tensor) -> Tensor:
    return values.index_select(0, places.flatten()).unflatten(0, places.shape)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """Attention on [batch, heads, tokens, width]. Heads may share keys and values."""
    if (group := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    if query.is_cpu and query.dtype == torch.bfloat16 and query.shape[2] > 1:
        # torch's fused kernel is several times slower here, above all in its backward pass.
        scores = torch.add(mask, query @ key.mT, alpha=scale or query.shape[3] ** -0.5)
        return scores.float().softmax(3).to(value.dtype) @ value
    return scaled_dot_product_attention(query, key, value, mask, scale=scale)


def additive(seen: Tensor, dtype: torch.dtype) -> Tensor:
    """A mask of 0 and minus infinity, its rows aligned in memory as fused GPU kernels need."""
    keys = seen.shape[-1]
    mask = seen.new_full((*seen.shape[:-1], keys + -keys % ALIGNMENT), -torch.inf, dtype=dtype)
    return mask[..., :keys].masked_fill_(seen, 0)
