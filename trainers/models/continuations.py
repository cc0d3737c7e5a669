"""The loss of a language model on continuations: tokens that follow a prompt.

Each distinct prompt in a batch is computed once. Rows are first collated into tensors, and the loss
is a function of those tensors alone. Padding them with zeros does not change the loss, so a GPU can
run all batches in a few fixed shapes.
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
"""The most tokens in a batch that needs no gradients."""


class Continuation(NamedTuple):
    """A prompt and the target tokens that follow it, with the weights of their losses."""

    prompt: tuple[int, ...]
    """The prompt's tokens, of which there must be at least two."""
    targets: Tokens
    weights: Sequence[float] | float = 1.0
    """The weight of each target's loss. No logits are computed where it is 0."""
    prompt_weight: float = 0.0
    """The weight of the loss on each of the prompt's tokens after the first."""
    teacher: Tensor | None = None
    """The teacher's hidden state for each target, if this row is distilled."""


class Inputs(NamedTuple):
    """The decoder's input for a batch of continuations."""

    tokens: Packed
    rows: Tensor
    """Each row's segment number in `tokens`."""
    prompts: Tensor
    """The segment number of each row's prompt."""

    def shift_per_token(self, shift: Tensor | None) -> Tensor | None:
        """Expand one shift for each of the last `len(shift)` rows to one for each token.

        All other tokens get zeros.
        """
        if shift is None:
            return None
        numbers = (self.tokens.segment - self.rows[-len(shift)] + 1).clamp(min=0)
        return embedding(numbers, pad(shift, (0, 0, 1, 0)))


class Targets(NamedTuple):
    """The positions of a batch that have a loss, each with its target token, weight and segment."""

    positions: Tensor
    tokens: Tensor
    weights: Tensor
    segments: Tensor


class Batch(NamedTuple):
    """A collated batch, whose targets are split by whether they are distilled."""

    inputs: Inputs
    plain: Targets
    distilled: Targets
    teacher_states: Tensor
    """The teacher's hidden state for each distilled position."""


def collate_inputs(
    rows: Sequence[Continuation], device: torch.device, static: bool = False
) -> Inputs:
    """Pack the rows' prompts and input tokens.

    The prompt's last token is repeated as each row's first input. A row's shift can then affect its
    first target, while the rest of the prompt is shared.
    """
    numbers = _prompt_numbers(rows)
    parents = [numbers[row.prompt] for row in rows]
    inputs = [[row.prompt[-1], *row.targets[:-1]] for row in rows]
    tokens = pack(inputs, device, [prompt[:-1] for prompt in numbers], parents, static)
    row_segments, prompts = to_device(
        np.stack([len(numbers) + np.arange(len(rows)), parents]) + 1, device
    )
    return Inputs(tokens, row_segments, prompts)


def collate(rows: Sequence[Continuation], decoder: Decoder, static: bool = False) -> Batch:
    """Pack the rows' inputs, targets, loss weights and teacher states into tensors."""
    device, numbers = decoder.device, _prompt_numbers(rows)
    # A prompt is computed once, so its weight is the sum over the rows that share it.
    prompt_weights = np.bincount([numbers[r.prompt] for r in rows], [r.prompt_weight for r in rows])
    targets = [*(prompt[1:] for prompt in numbers), *(row.targets for row in rows)]
    lengths, segment_weights = (
        list(map(len, targets)),
        [*prompt_weights, *(row.weights for row in rows)],
    )
    tokens = np.fromiter(chain.from_iterable(targets), np.int64)
    weights = np.concatenate(list(map(np.broadcast_to, segment_weights, lengths)), dtype=np.float32)
    segments = np.repeat(np.arange(len(lengths)) + 1, lengths)
    is_distilled = np.repeat(
        [False] * len(numbers) + [r.teacher is not None for r in rows], lengths
    )

    def select_targets(chosen: np.ndarray) -> Targets:
        positions = np.flatnonzero(chosen & (weights > 0))
        indices, labels, segment_numbers = to_device(
            np.stack([positions, tokens[positions], segments[positions]]), device
        )
        return Targets(indices, labels, to_device(weights[positions], device), segment_numbers)

    states = [row.teacher for row in rows if row.teacher is not None]
    all_states = torch.cat(states) if states else torch.empty(0, decoder.width, device=device)
    used_states = all_states[to_device(np.flatnonzero(weights[is_distilled] > 0), device)]
    return Batch(
        collate_inputs(rows, device, static),
        select_targets(~is_distilled),
        select_targets(is_distilled),
        used_states,
    )


def _prompt_numbers(rows: Sequence[Continuation]) -> dict[tuple[int, ...], int]:
    """Number the distinct prompts in order of first appearance."""
    return {prompt: n for n, prompt in enumerate(dict.fromkeys(row.prompt for row in rows))}


def batch_loss(
    decoder: Decoder,
    batch: Batch,
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
    teacher: Teacher | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the batch's total weighted loss, and each row's summed cross-entropy.

    Only the total has a gradient. `shift` has a vector for each of the last `len(shift)` rows; see
    `Decoder.forward`.
    """
    inputs = batch.inputs
    positions, tokens, weights, segments = map(
        torch.cat, zip(batch.plain, batch.distilled, strict=True)
    )
    hidden = decoder.states(inputs.tokens, modules, inputs.shift_per_token(shift)).index_select(
        0, positions
    )
    total, cross_entropies = head_loss(
        hidden, decoder.head, decoder.table(), tokens, weights, teacher, batch.teacher_states
    )
    return total, (cross_entropies * (segments == inputs.rows[:, None])).sum(1)


def continuation_loss(
    decoder: Decoder,
    rows: Sequence[Continuation],
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Collate the rows and return their `batch_loss`."""
    return batch_loss(decoder, collate(rows, decoder), modules, shift)


@torch.no_grad()
def hidden_states(
    decoder: Decoder,
    rows: Sequence[Continuation],
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
) -> list[Tensor]:
    """Return each row's hidden states, one for each target. Rows are run in batches."""
    states: list[Tensor] = []
    for group in _groups(decoder, rows):
        inputs = collate_inputs(rows[group], decoder.device)
        shifts = inputs.shift_per_token(None if shift is None else shift[group])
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
    """Return each row's summed cross-entropy. Rows are run in batches."""
    parts = [
        continuation_loss(decoder, rows[group], modules, None if shift is None else shift[group])[1]
        for group in _groups(decoder, rows)
    ]
    return torch.cat(parts) if parts else torch.empty(0)


def _groups(decoder: Decoder, rows: Sequence[Continuation]) -> list[slice]:
    return token_batches([len(row.targets) for row in rows], INFERENCE_TOKENS[decoder.device.type])
