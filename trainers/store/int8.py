"""Static int8 quantisation of an encoder, for export to ONNX Runtime.

The activation scales are calibrated once. With dynamic quantisation, which takes them from each
batch, an utterance's answer would depend on the other utterances in its batch.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from trainers.models.stock import layers_of

WEIGHT_LEVELS = 63
"""The largest quantised weight. With 127, sums would saturate on CPUs that lack VNNI."""
SMOOTHING = 0.75
"""SmoothQuant's alpha: how much of each input channel's magnitude is moved into the weights."""
Ranges = dict[str, tuple[Tensor, Tensor]]
"""The least and the greatest value of each input channel, by the name of the linear layer."""


@contextmanager
def observing(model: nn.Module) -> Iterator[Ranges]:
    """Record the range of each linear layer's inputs while the block runs."""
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
    """Replace the embeddings and the observed linear layers with int8 versions, in place."""
    model.set_input_embeddings(Int8Embedding(model.get_input_embeddings()))  # type: ignore[operator]
    layers = layers_of(model)
    for name, (low, high) in ranges.items():
        layers.set_submodule(name, Int8Linear(layers.get_submodule(name), low, high))


class Int8Linear(nn.Module):
    """A linear layer with int8 weights and uint8 inputs. It only works in an ONNX export."""

    def __init__(self, linear: nn.Linear, low: Tensor, high: Tensor) -> None:
        super().__init__()
        size, columns = torch.maximum(high, -low), linear.weight.abs().amax(0)
        smooth = size.clamp(min=1e-2) ** SMOOTHING / columns.clamp(min=1e-6) ** (1 - SMOOTHING)
        least, most = (low / smooth).min().clamp(max=0), (high / smooth).max().clamp(min=1e-6)
        weight, scales = _quantise_rows(linear.weight * smooth, WEIGHT_LEVELS)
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
    """An embedding table in int8, with one scale for each row."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.levels, self.scales = map(nn.Buffer, _quantise_rows(table.weight, 127))

    def forward(self, ids: Tensor) -> Tensor:
        return self.levels[ids].float() * self.scales[ids]


def _quantise_rows(weight: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Return each row as integers from -`levels` to `levels`, and the rows' scales."""
    scales = weight.detach().abs().amax(1, keepdim=True).clamp(min=1e-12) / levels
    return (weight.detach() / scales).round().to(torch.int8), scales
