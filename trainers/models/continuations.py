"""Scoring what follows a prompt. Each distinct prompt in a batch is computed once.

Rows are first collated into tensors. Losses are functions of those alone, and appending zeros to
the tensors changes no loss, so that a GPU can run them in a few fixed shapes.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from trainers.models.decoder import Decoder
from trainers.models.head import Teacher, head_loss
from trainers.models.packing import Packed, Tokens, pack, to_device, token_batches
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter

INFERENCE_TOKENS = {"cpu": 768, "cuda": 8192}


class Continuation(NamedTuple):
    prompt: tuple[int, ...]
    """At least two tokens."""
    targets: Tokens
    weights: Sequence[float] | float = 1.0
    """Of each target's loss. No logits are computed for a weight of 0."""
    prompt_weight: float = 0.0
    """Of the loss on each of the prompt's tokens but the first."""
    teacher: Tensor | None = None
    """The teacher's hidden state for each target, if this row is distilled."""


class Inputs(NamedTuple):
    """What a decoder reads of some continuations."""

    tokens: Packed
    rows: Tensor
    """Each row's segment."""
    prompts: Tensor
    """The segment of each row's prompt."""

    def spread(self, shift: Tensor | None) -> Tensor | None:
        """From a shift for each of the last `len(shift)` rows, one for each token."""
        if shift is None:
            return None
        numbers = (self.tokens.segment - self.rows[-len(shift)] + 1).clamp(min=0)
        return embedding(numbers, pad(shift, (0, 0, 1, 0)))


class Targets(NamedTuple):
    """The positions of a batch that are scored."""

    places: Tensor
    tokens: Tensor
    weights: Tensor
    segments: Tensor


class Batch(NamedTuple):
    inputs: Inputs
    plain: Targets
    distilled: Targets
    teacher_states: Tensor
    """One for each distilled position."""


def collate_inputs(
    rows: Sequence[Continuation], device: torch.device, static: bool = False
) -> Inputs:
    """A prompt's last token is each row's own first input, so that a row's shift acts on its very
    first target while the rest of the prompt is shared."""
    numbers = _prompt_numbers(rows)
    parents = [numbers[row.prompt] for row in rows]
    inputs = [[row.prompt[-1], *row.targets[:-1]] for row in rows]
    tokens = pack(inputs, device, [prompt[:-1] for prompt in numbers], parents, static)
    own, prompts = to_device(np.stack([len(numbers) + np.arange(len(rows)), parents]) + 1, device)
    return Inputs(tokens, own, prompts)


def collate(rows: Sequence[Continuation], decoder: Decoder, static: bool = False) -> Batch:
    device, numbers = decoder.device, _prompt_numbers(rows)
    of_prompts = np.bincount([numbers[r.prompt] for r in rows], [r.prompt_weight for r in rows])
    targets = [*(prompt[1:] for prompt in numbers), *(row.targets for row in rows)]
    lengths, given = list(map(len, targets)), [*of_prompts, *(row.weights for row in rows)]
    tokens = np.fromiter(chain.from_iterable(targets), np.int64)
    weights = np.concatenate(list(map(np.broadcast_to, given, lengths)), dtype=np.float32)
    segments = np.repeat(np.arange(len(lengths)) + 1, lengths)
    taught = np.repeat([False] * len(numbers) + [r.teacher is not None for r in rows], lengths)

    def scored(chosen: np.ndarray) -> Targets:
        places = np.flatnonzero(chosen & (weights > 0))
        at, wanted, owners = to_device(np.stack([places, tokens[places], segments[places]]), device)
        return Targets(at, wanted, to_device(weights[places], device), owners)

    states = [row.teacher for row in rows if row.teacher is not None]
    every = torch.cat(states) if states else torch.empty(0, decoder.width, device=device)
    used = every[to_device(np.flatnonzero(weights[taught] > 0), device)]
    return Batch(collate_inputs(rows, device, static), scored(~taught), scored(taught), used)


def _prompt_numbers(rows: Sequence[Continuation]) -> dict[tuple[int, ...], int]:
    return {prompt: n for n, prompt in enumerate(dict.fromkeys(row.prompt for row in rows))}


def batch_loss(
    decoder: Decoder,
    batch: Batch,
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
    teacher: Teacher | None = None,
) -> tuple[Tensor, Tensor]:
    """The weighted loss summed over rows, and each row's summed cross-entropy, without gradient.

    `shift` has a vector for each of the last `len(shift)` rows; see `Decoder.forward`.
    """
    inputs = batch.inputs
    places, tokens, weights, segments = map(
        torch.cat, zip(batch.plain, batch.distilled, strict=True)
    )
    hidden = decoder.states(inputs.tokens, modules, inputs.spread(shift)).index_select(0, places)
    total, entropies = head_loss(
        hidden, decoder.head, decoder.table(), tokens, weights, teacher, batch.teacher_states
    )
    return total, (entropies * (segments == inputs.rows[:, None])).sum(1)


def continuation_loss(
    decoder: Decoder,
    rows: Sequence[Continuation],
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
    teacher: Teacher | None = None,
) -> tuple[Tensor, Tensor]:
    """As `batch_loss`, for rows that are not yet collated."""
    return batch_loss(decoder, collate(rows, decoder), modules, shift, teacher)


@torch.no_grad()
def hidden_states(
    decoder: Decoder,
    rows: Sequence[Continuation],
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
) -> list[Tensor]:
    """For any number of rows, the hidden state from which each target is predicted."""
    states: list[Tensor] = []
    for group in _groups(decoder, rows):
        inputs = collate_inputs(rows[group], decoder.device)
        shifts = inputs.spread(None if shift is None else shift[group])
        lengths = [len(row.targets) for row in rows[group]]
        states += decoder.states(inputs.tokens, modules, shifts)[-sum(lengths) :].split(lengths)
    return states


@torch.no_grad()
def negative_log_likelihood(
    decoder: Decoder,
    rows: Sequence[Continuation],
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
) -> Tensor:
    """For any number of rows, each one's summed cross-entropy."""
    parts = [
        continuation_loss(decoder, rows[group], modules, None if shift is None else shift[group])[1]
        for group in _groups(decoder, rows)
    ]
    return torch.cat(parts) if parts else torch.empty(0)


def _groups(decoder: Decoder, rows: Sequence[Continuation]) -> list[slice]:
    return token_batches([len(row.targets) for row in rows], INFERENCE_TOKENS[decoder.device.type])
