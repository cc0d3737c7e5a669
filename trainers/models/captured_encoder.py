"""Training a prefix and adapters on a GPU, with the encoder's passes replayed as CUDA graphs."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from trainers.models.cuda_graphs import HEADROOM, CapturedPass
from trainers.models.encoder import Encoder
from trainers.models.packing import SINGLE_BLOCK_TOKENS, Packed, Tokens, pack, to_device
from trainers.models.prefix_adapter import PrefixAdapter

TOKEN_ALIGNMENT = 128
Encode = Callable[[Sequence[Tokens]], Tensor]


def training_encoder(encoder: Encoder, modules: PrefixAdapter) -> Encode:
    """Return the fastest form of `encoder(rows, modules)` for a training loop.

    Each call overwrites the pass and the gradients of the one before, so use those first. A step
    with two losses needs two such functions.
    """
    if encoder.cuda_graphs:
        return CapturedEncoder(encoder, modules)
    return partial(encoder, modules=modules)


class CapturedEncoder:
    """Pads every batch to one length, and captures a longer pass when a batch does not fit."""

    def __init__(self, encoder: Encoder, modules: PrefixAdapter) -> None:
        self.encoder, self.modules = encoder, modules
        self.parameters = list(modules.parameters())
        self.captured: CapturedPass | None = None

    def __call__(self, rows: Sequence[Tokens]) -> Tensor:
        batch = pack(rows, self.encoder.device)
        if batch.blocks is not None:  # so large that launching its kernels costs little
            return self.encoder(rows, self.modules)
        columns, tokens = torch.stack(batch[:4]), len(batch.ids)
        if self.captured is None or tokens > self.captured.inputs.shape[1]:
            self.captured = self._capture(tokens)
        states = self.captured(columns, self.parameters)[:tokens]
        lengths = to_device(list(map(len, rows)), self.encoder.device)
        return self.encoder.pooled([states], lengths, batch.positions, layers=())

    def _capture(self, tokens: int) -> CapturedPass:
        room = TOKEN_ALIGNMENT * math.ceil(HEADROOM * tokens / TOKEN_ALIGNMENT)
        size = (4, min(room, SINGLE_BLOCK_TOKENS["cuda"]))
        columns = torch.zeros(size, dtype=torch.int64, device=self.encoder.device)
        # Autograd ties a parameter to the stream of any loss that still refers to it, and a capture
        # must not touch that stream. So it runs on new parameters that share the old ones' memory.
        aliases = {id(parameter): nn.Parameter(parameter.detach()) for parameter in self.parameters}
        twin = copy.deepcopy(self.modules, aliases)
        return CapturedPass(
            lambda: self.encoder.states(Packed(*columns), twin)[-1],
            columns,
            list(twin.parameters()),
        )
