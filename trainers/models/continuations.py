"""Scoring what follows a prompt. Each distinct prompt in a batch is computed once."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from trainers.models.decoder import Decoder
from trainers.models.head import Teacher, head_loss
from trainers.models.packing import Packed, Tokens, to_device, token_batches
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter

INFERENCE_TOKENS = {"cpu": 1024, "cuda": 8192}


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


def pack(rows: Sequence[Continuation], device: torch.device) -> tuple[Packed, list[int]]:
    """The batch, and each row's prompt's number.

    A prompt's last token is each row's own first input, so that a row's shift acts on its very
    first target while the rest of the prompt is shared.
    """
    numbers = {prompt: n for n, prompt in enumerate(dict.fromkeys(row.prompt for row in rows))}
    parents = [numbers[row.prompt] for row in rows]
    inputs = [[row.prompt[-1], *row.targets[:-1]] for row in rows]
    return Packed(inputs, device, [prompt[:-1] for prompt in numbers], parents), parents


def spread(shift: Tensor | None, batch: Packed) -> Tensor | None:
    """From a shift for each of the last rows of a batch, one for each of its tokens."""
    if shift is None:
        return None
    return embedding(batch.segment, pad(shift, (0, 0, len(batch.lengths) - len(shift), 0)))


def continuation_loss(
    decoder: Decoder,
    rows: Sequence[Continuation],
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
    teacher: Teacher | None = None,
) -> tuple[Tensor, Tensor]:
    """The weighted loss summed over rows, and each row's summed cross-entropy, without gradient.

    `shift` has a vector for each of the last `len(shift)` rows; see `Decoder.forward`.
    """
    batch, parents = pack(rows, decoder.device)
    prompts = list(dict.fromkeys(row.prompt for row in rows))
    prompt_weights = np.bincount(parents, [row.prompt_weight for row in rows])
    targets = [*(prompt[1:] for prompt in prompts), *(row.targets for row in rows)]
    given = [*prompt_weights, *(row.weights for row in rows)]
    weights = np.concatenate(list(map(np.broadcast_to, given, batch.lengths)), dtype=np.float32)
    taught = [row.teacher for row in rows if row.teacher is not None]
    is_taught = [False] * len(prompts) + [row.teacher is not None for row in rows]
    distilled, scored = np.repeat(is_taught, batch.lengths), weights > 0
    order = np.concatenate(
        [np.flatnonzero(scored & ~distilled), np.flatnonzero(scored & distilled)]
    )

    device, keep = decoder.device, to_device(order, decoder.device)
    attention = decoder.attention(batch, modules)
    total, entropies = head_loss(
        decoder(batch.ids, batch.positions, attention, modules, spread(shift, batch), keep),
        decoder.head,
        to_device(np.fromiter(chain.from_iterable(targets), np.int64)[order], device),
        to_device(weights[order], device),
        decoder.dtype,
        teacher,
        torch.cat(taught)[to_device(np.flatnonzero(scored[distilled]), device)] if taught else None,
    )
    sums = entropies.new_zeros(len(targets)).index_add_(0, batch.segment[keep], entropies)
    return total, sums[len(prompts) :]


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
        batch, _ = pack(rows[group], decoder.device)
        shifts = spread(None if shift is None else shift[group], batch)
        attention = decoder.attention(batch, modules)
        hidden = decoder(batch.ids, batch.positions, attention, modules, shifts)
        states += hidden[batch.shared :].split([len(row.targets) for row in rows[group]])
    return states


@torch.no_grad()
def surprise(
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
