"""PLE's two light modules, for an encoder or a language model whose own weights stay frozen."""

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
    """For each layer, keys and values to attend to (eq. 2) and an adapter after the feed-forward.

    A length or rank of 0 leaves that part out. Subclass it to plug other modules into a model.
    """

    def __init__(
        self, layers: int, width: int, heads: tuple[int, int], prefix_length: int, rank: int
    ) -> None:
        """`heads` is the number of key heads and the width of each."""
        super().__init__()
        self.prefix_length = prefix_length
        # Random rows: equal ones would stay equal, and the length would mean nothing.
        self.prefixes = nn.ParameterList(
            PREFIX_SCALE * torch.randn(2, prefix_length, *heads)
            for _ in range(layers if prefix_length else 0)
        )
        self.adapters = nn.ModuleList(Adapter(width, rank) for _ in range(layers if rank else 0))

    def prefix(self, layer: int) -> Tensor | None:
        return self.prefixes[layer] if self.prefix_length else None

    def adapt(self, layer: int, hidden: Tensor) -> Tensor:
        return self.adapters[layer](hidden) if self.adapters else hidden


class SideBySide(PrefixAdapter):
    """One set of adapters for a packed batch's first tokens, and another for the rest."""

    def __init__(self, first: PrefixAdapter, second: PrefixAdapter, tokens: int) -> None:
        super().__init__(0, 0, (0, 0), 0, 0)
        self.first, self.second, self.tokens = first, second, tokens

    def adapt(self, layer: int, hidden: Tensor) -> Tensor:
        first, second = hidden[: self.tokens], hidden[self.tokens :]
        return torch.cat([self.first.adapt(layer, first), self.second.adapt(layer, second)])


NO_MODULES = PrefixAdapter(0, 0, (0, 0), 0, 0)


def average(modules: Sequence[PrefixAdapter]) -> PrefixAdapter:
    """Adapters that add the mean of what these add, in one product each. There is no prefix."""
    if not (modules := [each for each in modules if each.adapters]):
        return NO_MODULES
    merged = copy.deepcopy(modules[0])
    for adapter, *parts in zip(merged.adapters, *(m.adapters for m in modules), strict=True):
        adapter.down.weight.data = torch.cat([part.down.weight for part in parts])
        adapter.up.weight.data = torch.cat([part.up.weight for part in parts], 1) / len(parts)
    return merged
