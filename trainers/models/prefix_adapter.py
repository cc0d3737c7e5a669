"""PLE's prefix and adapter modules, which tune an encoder or language model that stays frozen."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trainers.models.forward_pass import Linear

PREFIX_SCALE = 0.02


class Adapter(nn.Module):
    """h + ReLU(h W_down) W_up (PLE, eq. 1). It starts as the identity."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.down = Linear(width, rank, bias=False)
        self.up = Linear(rank, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.up(self.down(hidden).relu())


class PrefixAdapter(nn.Module):
    """A learned attention prefix (PLE, eq. 2) and a feed-forward adapter for each layer.

    A prefix length or rank of 0 leaves that part out. Subclass this to plug other modules into a
    model.
    """

    def __init__(
        self, layers: int, width: int, heads: tuple[int, int], prefix_length: int, rank: int
    ) -> None:
        """`heads` is the number of key heads and the width of each."""
        super().__init__()
        self.prefix_length = prefix_length
        # Initialise randomly: equal prefix vectors would get equal gradients and stay equal.
        self.prefixes = nn.ParameterList(
            PREFIX_SCALE * torch.randn(2, prefix_length, *heads)
            for _ in range(layers if prefix_length else 0)
        )
        self.adapters = nn.ModuleList(Adapter(width, rank) for _ in range(layers if rank else 0))

    def prefix(self, layer: int) -> Tensor | None:
        """A layer's prefix keys and values as [2, length, heads, width], or None."""
        return self.prefixes[layer] if self.prefix_length else None

    def adapt(self, layer: int, hidden: Tensor) -> Tensor:
        """Transform the output of a layer's feed-forward."""
        return self.adapters[layer](hidden) if self.adapters else hidden


class SideBySide(PrefixAdapter):
    """Applies one set of adapters to a batch's first `tokens` tokens, and another to the rest."""

    def __init__(self, first: PrefixAdapter, second: PrefixAdapter, tokens: int) -> None:
        super().__init__(0, 0, (0, 0), 0, 0)
        self.first, self.second, self.tokens = first, second, tokens

    def adapt(self, layer: int, hidden: Tensor) -> Tensor:
        first, second = hidden[: self.tokens], hidden[self.tokens :]
        return torch.cat([self.first.adapt(layer, first), self.second.adapt(layer, second)])


NO_MODULES = PrefixAdapter(0, 0, (0, 0), 0, 0)


def average(modules: Sequence[PrefixAdapter]) -> PrefixAdapter:
    """Merge adapters into one wider adapter whose update is the mean of theirs.

    The modules must have no prefixes.
    """
    if not (modules := [each for each in modules if each.adapters]):
        return NO_MODULES
    merged = copy.deepcopy(modules[0])
    for adapter, *parts in zip(merged.adapters, *(m.adapters for m in modules), strict=True):
        adapter.down.weight.data = torch.cat([part.down.weight for part in parts])
        adapter.up.weight.data = torch.cat([part.up.weight for part in parts], 1) / len(parts)
    return merged
