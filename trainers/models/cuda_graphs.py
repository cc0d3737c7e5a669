"""Running training steps as CUDA graphs, by padding their batches to a few fixed shapes.

A step of a small language model consists of thousands of short kernels. Launching them one by one
from Python takes several times as long as running them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

T = TypeVar("T")
SHAPES_PER_KIND = 3
"""The number of padded shapes that are planned for each kind of batch."""
SAMPLED_STEPS = 120
"""About this many of a task's batches are sampled to plan the shapes."""
ALIGNMENT = 16
HEADROOM = 1.2
"""A batch that fits no planned shape gets a new one, larger than it needs by this factor."""
Losses = dict[str, Tensor]
Lengths = tuple[int, ...]
"""The shapes of all tensors in a batch, concatenated."""


class StaticSteps:
    """A callable that sets the gradients of `losses(batch)["loss"]`, and returns the losses.

    A batch is a nested tuple of tensors. Its kind is any key, such as its number of rows, that
    keeps apart batches which must not share a shape. Padding with zeros must not change the losses,
    in any dimension whose length varies within a kind. On a CPU, the padded batches run without a
    graph.
    """

    def __init__(
        self,
        losses: Callable[[Any], Losses],
        parameters: list[nn.Parameter],
        samples: Iterable[tuple[Hashable, Any]],
    ) -> None:
        """Plan the shapes from `samples`, which are (kind, batch) pairs for some of the steps."""
        self.losses, self.parameters = losses, parameters
        self.gradients = [torch.zeros_like(parameter) for parameter in parameters]
        self.shapes = Shapes((kind, _lengths(batch)) for kind, batch in samples)
        self.inputs: dict[Lengths, Any] = {}
        self.graphs: dict[Lengths, tuple[torch.cuda.CUDAGraph, Losses]] = {}
        self.pool = torch.cuda.graph_pool_handle() if parameters[0].is_cuda else None

    def __call__(self, kind: Hashable, batch: Any) -> Losses:
        shape = self.shapes.smallest_fitting(kind, _lengths(batch))
        if shape not in self.inputs:
            lengths = iter(shape)
            self.inputs[shape] = pytree.tree_map_only(
                Tensor, lambda like: like.new_empty([*islice(lengths, like.ndim)]), batch
            )
        _fill(_tensors(self.inputs[shape]), _tensors(batch))
        found = self._run(shape) if self.pool is None else self._replay(shape)
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient
        return found

    def _run(self, shape: Lengths) -> Losses:
        """Run the forward and backward passes on the padded input buffers of a shape."""
        losses = self.losses(self.inputs[shape])
        gradients = torch.autograd.grad(losses["loss"], self.parameters, materialize_grads=True)
        torch._foreach_copy_(self.gradients, list(gradients))
        return {name: value.detach() for name, value in losses.items()}

    def _replay(self, shape: Lengths) -> Losses:
        """Replay a shape's CUDA graph, capturing it first if it is new."""
        if shape not in self.graphs:
            _warm_up(lambda: self._run(shape))
            self.graphs[shape] = _capture(lambda: self._run(shape), self.pool)
        graph, losses = self.graphs[shape]
        graph.replay()
        # The next replay overwrites the graph's outputs, so return copies.
        return {name: value.clone() for name, value in losses.items()}


class CapturedPass:
    """A forward and a backward pass as two graphs, which autograd treats as one operation.

    Unlike with `StaticSteps`, the loss stays ordinary code, whose shapes may differ in every step.
    torch's `make_graphed_callables` does the same, but reference cycles keep its graphs alive.
    """

    def __init__(
        self, run: Callable[[], Tensor], inputs: Tensor, parameters: list[nn.Parameter]
    ) -> None:
        """`run` computes the output from the buffer `inputs`, with gradients for `parameters`."""
        _warm_up(lambda: torch.autograd.grad(run().sum(), parameters))
        pool = torch.cuda.graph_pool_handle()
        self.forward, output = _capture(run, pool)
        self.inputs, self.output = inputs, output.detach()
        self.output_gradient = torch.empty_like(output)
        self.backward, self.gradients = _capture(
            lambda: torch.autograd.grad(output, parameters, self.output_gradient), pool
        )

    def __call__(self, values: Tensor, parameters: list[nn.Parameter]) -> Tensor:
        """The output for `values`, padded with zeros. Its gradients go to `parameters`."""
        _fill([self.inputs], [values])
        return _Replay.apply(self, *parameters)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, captured: CapturedPass, *parameters: Tensor) -> Tensor:
        context.captured = captured
        context.save_for_backward(captured.inputs)
        captured.forward.replay()
        return captured.output.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        _ = context.saved_tensors  # raises if a later batch has overwritten this one's pass
        context.captured.output_gradient.copy_(gradient)
        context.captured.backward.replay()
        return None, *context.captured.gradients


def _warm_up(run: Callable[[], object]) -> None:
    """Run the pass that must precede a capture. torch requires it to be on a side stream."""
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    side.wait_stream(main)
    with torch.cuda.stream(side), torch.random.fork_rng([main.device]):
        run()
    main.wait_stream(side)


def _capture(run: Callable[[], T], pool: Any) -> tuple[torch.cuda.CUDAGraph, T]:
    """Return the graph of `run`, and the tensors into which each replay writes its result."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
        return graph, run()


def _fill(buffers: list[Tensor], tensors: list[Tensor]) -> None:
    """Copy each tensor into the start of its buffer, and set the rest to zero."""
    torch._foreach_zero_(buffers)
    for buffer, values in zip(buffers, tensors, strict=True):
        buffer[tuple(map(slice, values.shape))] = values


def _tensors(batch: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(batch) if isinstance(leaf, Tensor)]


def _lengths(batch: Any) -> Lengths:
    return tuple(length for tensor in _tensors(batch) for length in tensor.shape)


class Shapes:
    """The padded shapes for each kind of batch, sorted from small to large."""

    def __init__(self, samples: Iterable[tuple[Hashable, Lengths]]) -> None:
        kinds = defaultdict(list)
        for kind, lengths in samples:
            kinds[kind].append(lengths)
        self.known: dict[Hashable, list[np.ndarray]] = {}
        for kind, seen in kinds.items():
            ordered = np.array(sorted(seen, key=sum))
            varying = ordered.min(0) < ordered.max(0)
            groups = np.array_split(ordered, min(SHAPES_PER_KIND, len(ordered)))
            largest = np.maximum.accumulate([group.max(0) for group in groups])
            self.known[kind] = list(np.where(varying, _aligned(largest), largest))

    def smallest_fitting(self, kind: Hashable, lengths: Lengths) -> Lengths:
        """Return the smallest shape that fits `lengths`, adding a larger one if none does."""
        needed = np.array(lengths)
        known = self.known.setdefault(kind, [needed])
        if (needed > known[-1]).any():
            with_headroom = np.ceil(HEADROOM * needed)
            known.append(np.where(needed > known[-1], _aligned(with_headroom), known[-1]))
        return tuple(map(int, next(shape for shape in known if (needed <= shape).all())))


def _aligned(lengths: np.ndarray) -> np.ndarray:
    """Round long dimensions up to a multiple of `ALIGNMENT`.

    Short ones count whole blocks of tokens, so padding them would waste too much.
    """
    return lengths + (lengths > 2 * ALIGNMENT) * (-lengths % ALIGNMENT)
