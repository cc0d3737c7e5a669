"""A task's training steps in a few fixed shapes, which a GPU captures once and then replays.

A step of a small language model is thousands of short kernels, and launching them one by one from
Python takes several times as long as running them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

SIZES = 3
"""The shapes planned for each kind of batch."""
SAMPLED_STEPS = 120
"""The steps that they are planned from."""
ALIGNMENT = 16
HEADROOM = 1.2
"""A batch that fits no shape gets a new one, which is this much larger than it needs."""
Losses = dict[str, Tensor]
Lengths = tuple[int, ...]
"""Of every dimension of every tensor in a batch."""


class StaticSteps:
    """Sets the gradients of `losses(batch)["loss"]`, and returns the losses.

    A batch is a nest of tensors. Appending zeros to one must change no loss, in any dimension
    whose length varies among the batches of a kind. A CPU runs the same shapes eagerly.
    """

    def __init__(
        self,
        losses: Callable[[Any], Losses],
        parameters: list[nn.Parameter],
        samples: Iterable[tuple[Hashable, Any]],
    ) -> None:
        """`samples` are the batches of some of the steps, each with its kind."""
        self.losses, self.parameters = losses, parameters
        self.gradients = [torch.zeros_like(parameter) for parameter in parameters]
        self.shapes = Shapes((kind, _lengths(batch)) for kind, batch in samples)
        self.inputs: dict[Lengths, Any] = {}
        self.graphs: dict[Lengths, tuple[torch.cuda.CUDAGraph, Losses]] = {}
        self.pool = torch.cuda.graph_pool_handle() if parameters[0].is_cuda else None

    def __call__(self, kind: Hashable, batch: Any) -> Losses:
        shape = self.shapes.holding(kind, _lengths(batch))
        if shape not in self.inputs:
            lengths = iter(shape)
            self.inputs[shape] = pytree.tree_map_only(
                Tensor, lambda like: like.new_empty([*islice(lengths, like.ndim)]), batch
            )
        padded = _tensors(self.inputs[shape])
        torch._foreach_zero_(padded)
        for static, values in zip(padded, _tensors(batch), strict=True):
            static[tuple(map(slice, values.shape))] = values
        found = self._run(shape) if self.pool is None else self._replay(shape)
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient
        return found

    def _run(self, shape: Lengths) -> Losses:
        losses = self.losses(self.inputs[shape])
        gradients = torch.autograd.grad(losses["loss"], self.parameters, materialize_grads=True)
        torch._foreach_copy_(self.gradients, list(gradients))
        return {name: value.detach() for name, value in losses.items()}

    def _replay(self, shape: Lengths) -> Losses:
        if shape not in self.graphs:
            # Libraries set themselves up in an eager pass, which must be on a side stream.
            side, main = torch.cuda.Stream(), torch.cuda.current_stream()
            side.wait_stream(main)
            with torch.cuda.stream(side), torch.random.fork_rng([main.device]):
                self._run(shape)
            main.wait_stream(side)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self.pool, capture_error_mode="thread_local"):
                self.graphs[shape] = graph, self._run(shape)
        graph, losses = self.graphs[shape]
        graph.replay()
        return {name: value.clone() for name, value in losses.items()}  # the next step reuses them


def _tensors(batch: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(batch) if isinstance(leaf, Tensor)]


def _lengths(batch: Any) -> Lengths:
    return tuple(length for tensor in _tensors(batch) for length in tensor.shape)


class Shapes:
    """For each kind of batch, a few shapes from small to large."""

    def __init__(self, samples: Iterable[tuple[Hashable, Lengths]]) -> None:
        kinds = defaultdict(list)
        for kind, lengths in samples:
            kinds[kind].append(lengths)
        self.known: dict[Hashable, list[np.ndarray]] = {}
        for kind, seen in kinds.items():
            ordered = np.array(sorted(seen, key=sum))
            varying = ordered.min(0) < ordered.max(0)
            groups = np.array_split(ordered, min(SIZES, len(ordered)))
            most = np.maximum.accumulate([group.max(0) for group in groups])
            self.known[kind] = list(np.where(varying, _aligned(most), most))

    def holding(self, kind: Hashable, lengths: Lengths) -> Lengths:
        needed = np.array(lengths)
        known = self.known.setdefault(kind, [needed])
        if (needed > known[-1]).any():
            roomy = np.ceil(HEADROOM * needed)
            known.append(np.where(needed > known[-1], _aligned(roomy), known[-1]))
        return tuple(map(int, next(shape for shape in known if (needed <= shape).all())))


def _aligned(lengths: np.ndarray) -> np.ndarray:
    """Short dimensions count blocks of tokens, and are left as they are."""
    return lengths + (lengths > 2 * ALIGNMENT) * (-lengths % ALIGNMENT)
