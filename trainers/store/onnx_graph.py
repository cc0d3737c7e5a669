"""Exports `modular`'s encoder as one ONNX graph, which takes an adapter's weights as inputs.

All rows of a batch must have the same length, so the graph needs no attention mask.
"""

import copy
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from trainers.errors import InputError, summarise
from trainers.methods.encoder.depths import join_depths
from trainers.methods.encoder.modular.reader import Reader
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.models.stock import layers_of, output_projections
from trainers.store.int8 import Ranges, observing, quantise


class Graph(nn.Module):
    """The module that is exported: a copy of the encoder, quantised if `ranges` has any entry."""

    def __init__(self, reader: Reader, ranges: Ranges) -> None:
        super().__init__()
        encoder, self.reader = reader.encoder, reader
        if unknown := set(encoder.sentence.pooling) - {"mean", "cls"}:
            raise InputError(f"A backbone that pools by {min(unknown)} cannot be packed.")
        self.model, self.dense = copy.deepcopy(encoder.model), encoder.dense
        layers = layers_of(self.model)
        self.adapted = [output_projections(layer, encoder.hidden_width)[-1] for layer in layers]
        if ranges:
            quantise(self.model, ranges)

    def forward(self, ids: Tensor, downs: list[Tensor], ups: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return each row's features, and each token's input to the tagger.

        `downs` and `ups` hold the adapter's down and up projections for each layer.
        """
        reader, unpooled_tokens = self.reader, self.reader.encoder.unpooled_tokens
        parts = zip(layers_of(self.model), self.adapted, downs, ups, strict=True)
        hooks = [
            layer.get_submodule(name).register_forward_hook(partial(_adapt, down, up))
            for layer, name, down, up in parts
        ]
        output = self.model(ids, output_hidden_states=True)
        for hook in hooks:
            hook.remove()
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        first, middle, last = (
            states[layer][:, unpooled_tokens:] for layer in (0, reader.middle, -1)
        )
        modes = reader.encoder.sentence.pooling
        final = self.dense(
            torch.cat([last[:, 0] if m == "cls" else last.mean(1) for m in modes], 1)
        )
        features = join_depths(reader.encoder, torch.cat([first.mean(1), middle.mean(1), final], 1))
        return features, reader.tagger_inputs([each.flatten(0, 1) for each in states], slice(None))


def export_graph(reader: Reader, calibrate: Callable[[], object] | None) -> bytes:
    """Return the serialised graph. Its inputs are `ids`, `down0`, `down1`, ..., `up0`, `up1`, ...

    With `calibrate`, the graph is in int8, scaled to the activations that occur during that call.
    """
    with observing(reader.encoder.model) as ranges:
        if calibrate:
            calibrate()
    depth, width, dynamic = (
        reader.encoder.depth,
        reader.encoder.hidden_width,
        torch.export.Dim.DYNAMIC,
    )
    downs, ups = ([torch.zeros(shape) for _ in range(depth)] for shape in [(width, 3), (3, width)])
    graph = Graph(reader, ranges).eval()
    try:
        with _without_warnings():
            program = torch.onnx.export(
                graph,
                (torch.full((4, reader.encoder.unpooled_tokens + 5), 5), downs, ups),
                input_names=[
                    "ids",
                    *(f"{name}{n}" for name in ("down", "up") for n in range(depth)),
                ],
                output_names=["features", "states"],
                dynamic_shapes=(
                    {0: dynamic, 1: dynamic},
                    [{1: dynamic}] * depth,
                    [{0: dynamic}] * depth,
                ),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = summarise(error.__cause__ or error)
        raise InputError(f"This model's backbone cannot be written as ONNX ({cause}).") from error
    assert program
    model = program.model_proto
    for node in model.graph.node:  # the metadata holds the paths of this machine's source files
        del node.metadata_props[:]
    return model.SerializeToString()


def adapter_inputs(modules: PrefixAdapter) -> dict[str, np.ndarray]:
    """Return an adapter's weights by the names of the graph's inputs."""
    return {
        f"{name}{layer}": getattr(adapter, name).weight.detach().T.numpy()
        for layer, adapter in enumerate(modules.adapters)
        for name in ("down", "up")
    }


def _adapt(down: Tensor, up: Tensor, module: nn.Module, inputs: object, hidden: Tensor) -> Tensor:
    return hidden + (hidden @ down).relu() @ up


@contextmanager
def _without_warnings() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
