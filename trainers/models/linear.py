"""Faster matrix products on a CPU, through oneDNN and with each weight converted only once.

torch sends float32 products to MKL, which is much slower than oneDNN on AMD's CPUs. Its autocast
also converts every weight to bfloat16 again in each pass.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary

from trainers.models.precision import rounded

T = TypeVar("T")
ONEDNN = torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()
USUAL_ROWS = 512
"""oneDNN optimises a weight's memory layout for products with about this many rows."""
SAMPLED_VALUES = 64
_derived = WeakIdKeyDictionary()


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """rows @ weight.T + bias, without a gradient."""
    if weight.is_mkldnn or (
        ONEDNN and rows.is_cpu and rows.dtype == torch.float32 and rows.numel()
    ):
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)


class Matrix:
    """A weight of shape [outputs, inputs], converted for products in `dtype`.

    If it will be `reused`, it is also reordered into oneDNN's layout.
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype, reused: bool) -> None:
        self.weight, self.dtype = rounded(weight.detach(), dtype), dtype
        self.reused = reused and ONEDNN and weight.is_cpu

    def times(self, rows: Tensor, bias: Tensor | None = None) -> Tensor:
        """rows @ weight.T + bias."""
        weight = self._blocked if self.reused and rows.numel() else self.weight
        bias = None if bias is None else rounded(bias.detach(), self.dtype)
        return product(rounded(rows, self.dtype), weight, bias)

    def backward(self, gradient: Tensor) -> Tensor:
        """gradient @ weight."""
        return product(rounded(gradient, self.dtype), self.weight.T)

    @cached_property
    def _blocked(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.contiguous(), USUAL_ROWS)


def derived(weight: Tensor, kind: object, derive: Callable[[bool], T]) -> T:
    """Return `derive(cached)`, and cache the result until `weight` or `kind` changes.

    A weight that is being trained changes at every step, so nothing is cached for it, and `derive`
    is called with False. An edit through `.data` does not change a tensor's version, so on a CPU a
    sample of its values is compared too.
    """
    if weight.requires_grad and torch.is_grad_enabled():
        _derived.pop(weight, None)
        return derive(False)
    fingerprint = [kind, weight._version, weight.data_ptr()]
    if weight.is_cpu:
        values = weight.detach().numpy().reshape(-1)
        fingerprint.append(values[:: len(values) // SAMPLED_VALUES | 1].tobytes())
    if (known := _derived.get(weight)) is None or known[0] != fingerprint:
        known = _derived[weight] = fingerprint, derive(True)
    return known[1]


def linear(
    rows: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, transposed: bool = False
) -> Tensor:
    """A linear layer on a CPU. A `transposed` weight is [inputs, outputs], as GPT-2's are."""

    def prepare(reused: bool) -> Matrix:
        return Matrix(weight.T if transposed else weight, dtype, reused)

    matrix = derived(weight, dtype, prepare)
    if not torch.is_grad_enabled():
        return matrix.times(rows, bias)
    return _Linear.apply(rounded(rows, dtype), weight, bias, matrix, transposed)


class _Linear(torch.autograd.Function):
    """A linear layer whose forward and backward passes both use `product`."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        matrix: Matrix,
        transposed: bool,
    ) -> Tensor:
        ctx.matrix, ctx.transposed = matrix, transposed
        ctx.save_for_backward(rows if weight.requires_grad else None)
        return matrix.times(rows, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        needed, flat = ctx.needs_input_grad, gradient.reshape(-1, gradient.shape[-1])
        rows_gradient = ctx.matrix.backward(gradient) if needed[0] else None
        weight_gradient = None
        if needed[1]:
            rows = ctx.saved_tensors[0].reshape(len(flat), -1)
            weight_gradient = product(rows.T, flat.T) if ctx.transposed else product(flat.T, rows.T)
        return rows_gradient, weight_gradient, flat.sum(0) if needed[2] else None, None, None
