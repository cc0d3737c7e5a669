"""The state of the forward pass in progress, which the hooks inside a transformers model read."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from trainers.models.linear import linear
from trainers.models.precision import autocast

if TYPE_CHECKING:
    from trainers.models.attention import LayerAttention
    from trainers.models.prefix_adapter import PrefixAdapter

GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""The attention kernels that may be used. cuDNN's is left out because it builds a plan for each new
shape, and nearly every packed batch has a new shape."""
current: ContextVar["ForwardPass | None"] = ContextVar("forward_pass", default=None)
"""The pass in progress. Outside a pass it is None, and the model behaves as if unmodified."""


@dataclass
class ForwardPass:
    """The attention function, adapters, precision and dropout of one forward pass."""

    attention: "LayerAttention"
    modules: "PrefixAdapter"
    dtype: torch.dtype
    dropout: float = 0.0
    keep: Tensor | None = None
    """If given, the indices of the only tokens whose final states are needed."""
    tokens: int = 0
    """The total number of tokens, if `keep` is given."""
    layers: int = 0
    """The number of layers that have run their attention so far."""

    @contextmanager
    def running(self, device: torch.device) -> Iterator[None]:
        """Make this the current pass, with its precision and attention kernels."""
        with ExitStack() as stack:
            stack.callback(current.reset, current.set(self))
            stack.enter_context(autocast(device, self.dtype))
            if device.type == "cuda":
                stack.enter_context(sdpa_kernel(GPU_KERNELS))
            yield


class Linear(nn.Linear):
    """A linear layer that uses the faster product of `linear.py` during a pass on a CPU."""

    def forward(self, rows: Tensor) -> Tensor:
        if (state := current.get()) is None or not rows.is_cpu:
            return super().forward(rows)
        return linear(rows, self.weight, self.bias, state.dtype)
