"""Layers in int8, for export to ONNX Runtime.

Scales are fixed beforehand. Taken from each batch, as is usual, they would let an utterance's
company change its answer.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from trainers.models.stock import layers_of

WEIGHT_LEVELS = 63
"""Not 127: without VNNI instructions, a CPU's sums of two products would saturate."""
SMOOTHING = 0.75
"""How much of each input channel's size is moved into the weights: SmoothQuant's alpha."""
Ranges = dict[str, tuple[Tensor, Tensor]]
"""The least and the greatest value of each input channel, by the name of the linear layer."""


@contextmanager
def observing(model: nn.Module) -> Iterator[Ranges]:
    ranges: Ranges = {}
    names = {p: name for name, p in layers_of(model).named_modules() if isinstance(p, nn.Linear)}

    def observe(part: nn.Linear, inputs: tuple[Tensor]) -> None:
        rows = [inputs[0].flatten(0, -2), *(each[None] for each in ranges.get(names[part], ()))]
        ranges[names[part]] = torch.cat(rows).aminmax(dim=0)

    hooks = [part.register_forward_pre_hook(observe) for part in names]
    try:
        yield ranges
    finally:
        for hook in hooks:
            hook.remove()


def quantise(model: nn.Module, ranges: Ranges) -> None:
    model.set_input_embeddings(Int8Embedding(model.get_input_embeddings()))  # type: ignore[operator]
    layers = layers_of(model)
    for name, (low, high) in ranges.items():
        layers.set_submodule(name, Int8Linear(layers.get_submodule(name), low, high))


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, low: Tensor, high: Tensor) -> None:
        super().__init__()
        size, columns = torch.maximum(high, -low), linear.weight.abs().amax(0)
        smooth = size.clamp(min=1e-2) ** SMOOTHING / columns.clamp(min=1e-6) ** (1 - SMOOTHING)
        least, most = (low / smooth).min().clamp(max=0), (high / smooth).max().clamp(min=1e-6)
        weight, scales = _levels(linear.weight * smooth, WEIGHT_LEVELS)
        self.factors, self.step = nn.Buffer(1 / smooth), nn.Buffer((most - least) / 255)
        self.zero = nn.Buffer((-least / self.step).round().byte())
        self.weight, self.scales = nn.Buffer(weight.T.contiguous()), nn.Buffer(scales.flatten())
        self.bias = linear.bias

    def forward(self, rows: Tensor) -> Tensor:
        symbolic, given = torch.onnx.ops.symbolic, (rows * self.factors, self.step, self.zero)
        levels = symbolic("QuantizeLinear", given, dtype=torch.uint8, shape=rows.shape)
        return symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (levels, self.weight, self.step, self.scales, self.zero, None, self.bias),
            dtype=torch.float32,
            shape=(*rows.shape[:-1], len(self.scales)),
            version=1,
        )


class Int8Embedding(nn.Module):
    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.levels, self.scales = map(nn.Buffer, _levels(table.weight, 127))

    def forward(self, ids: Tensor) -> Tensor:
        return self.levels[ids].float() * self.scales[ids]


def _levels(weight: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Each row as whole numbers, and its scale."""
    scales = weight.detach().abs().amax(1, keepdim=True).clamp(min=1e-12) / levels
    return (weight.detach() / scales).round().to(torch.int8), scales
