"""A chunked, memory-efficient loss over a language model's vocabulary.

Logits are the largest tensors in a training step. They are computed for one chunk of positions at a
time and then overwritten with their own gradient, so none is kept for the backward pass.
"""

import math
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from trainers.models.linear import Matrix, product
from trainers.models.precision import rounded

CHUNK_POSITIONS = {"cpu": 320, "cuda": 4096}
"""The most positions whose logits exist at one time."""
SOFTMAX_POSITIONS = {"cpu": 4, "cuda": 4096}
"""The most positions in one softmax. On a CPU, so few rows of logits fit in the cache."""
ALIGNMENT = 64
PADDING_LOGIT = -1e30


class OutputTable(Matrix):
    """A copy of a language model's output layer, prepared for fast matrix products.

    It is centred, because GPT-2's logits share a large offset that bfloat16 would round badly. It
    is padded to a multiple of 64 rows, which is faster. Neither changes the softmax.
    """

    def __init__(self, head: Tensor, dtype: torch.dtype, reused: bool = True) -> None:
        head, self.vocabulary_size = head.detach(), len(head)
        centred = rounded(head - head.mean(0), dtype)
        super().__init__(pad(centred, (0, 0, 0, -self.vocabulary_size % ALIGNMENT)), dtype, reused)

    def backward(self, gradient: Tensor) -> Tensor:
        return self._transposed.times(gradient) if self.reused else super().backward(gradient)

    @cached_property
    def _transposed(self) -> Matrix:
        return Matrix(self.weight.T, self.dtype, reused=True)

    def logits(self, hidden: Tensor) -> Tensor:
        """Compute logits in the table's precision. The padding columns get a very low value."""
        logits = self.times(hidden)
        logits[:, self.vocabulary_size :] = PADDING_LOGIT
        return logits


class Teacher(Protocol):
    """Defines the loss of the positions that are distilled from another model."""

    def logits(self, states: Tensor) -> Tensor:
        """The teacher's logits, from its cached hidden states."""

    def loss(
        self, logits: Tensor, teacher_logits: Tensor, cross_entropy: Tensor, gradient: Tensor
    ) -> Tensor:
        """Return each position's loss, and set `gradient` in place to its gradient.

        `gradient` is with respect to the student's `logits`, and comes in as the cross-entropy's.
        """


def head_loss(
    hidden: Tensor,
    head: Tensor,
    table: OutputTable,
    targets: Tensor,
    weights: Tensor,
    teacher: Teacher | None = None,
    teacher_hidden: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the weighted sum of the positions' losses, and each position's cross-entropy.

    `head` is the output layer's weight, which receives the gradient, and `table` is its prepared
    copy. A position's loss is its cross-entropy, except for the last `len(teacher_hidden)`
    positions, whose loss `teacher` defines.
    """
    need_hidden, need_head = (torch.is_grad_enabled() and x.requires_grad for x in (hidden, head))
    distilled = len(teacher_hidden) if teacher and teacher_hidden is not None else 0
    plain = len(hidden) - distilled
    limit = CHUNK_POSITIONS[hidden.device.type]
    with torch.no_grad():
        losses, cross_entropies = torch.empty_like(weights), torch.empty_like(weights)
        hidden_gradient = torch.empty_like(hidden) if need_hidden else None
        head_gradient = None
        for chunk in _chunks(0, plain, limit) + _chunks(plain, len(hidden), limit):
            logits, teacher_logits = table.logits(hidden[chunk]), None
            if teacher and teacher_hidden is not None and chunk.start >= plain:
                states = teacher_hidden[chunk.start - plain : chunk.stop - plain]
                teacher_logits = teacher.logits(states)
            losses[chunk], cross_entropies[chunk] = _chunk_losses(
                logits, targets[chunk], teacher, teacher_logits, need_hidden or need_head
            )
            # If a gradient is needed, `logits` now holds the gradient with respect to the logits.
            scale = weights[chunk, None]
            if hidden_gradient is not None:
                hidden_gradient[chunk] = table.backward(logits) * scale
            if need_head:
                scaled = rounded(hidden[chunk] * scale, table.dtype)
                part = product(logits.T, scaled.T)[: table.vocabulary_size]
                head_gradient = part.float() if head_gradient is None else head_gradient.add_(part)
    total = _KnownGradients.apply(losses @ weights, hidden, head, hidden_gradient, head_gradient)
    return total, cross_entropies


def _chunks(first: int, end: int, limit: int) -> list[slice]:
    """Split a range into even slices of at most `limit` positions.

    A small last slice would read the whole table for only a few positions.
    """
    if first == end:
        return []
    size = math.ceil((end - first) / math.ceil((end - first) / limit))
    return [slice(start, min(start + size, end)) for start in range(first, end, size)]


def _chunk_losses(
    logits: Tensor,
    targets: Tensor,
    teacher: Teacher | None,
    teacher_logits: Tensor | None,
    with_gradient: bool,
) -> tuple[Tensor, Tensor]:
    """Return each position's loss and cross-entropy.

    If `with_gradient` is set, `logits` is overwritten with the gradient of the loss.
    """
    losses, cross_entropies = [], []
    for rows in _chunks(0, len(logits), SOFTMAX_POSITIONS[logits.device.type]):
        student, labels = logits[rows].float(), targets[rows, None]
        gradient = student.log_softmax(1)  # log-probabilities, until they are overwritten below
        loss = cross_entropy = -gradient.gather(1, labels)[:, 0]
        if with_gradient:  # the softmax minus the one-hot label
            gradient.exp_().scatter_(1, labels, (-cross_entropy[:, None]).expm1())
        if teacher and teacher_logits is not None:
            loss = teacher.loss(student, teacher_logits[rows].float(), cross_entropy, gradient)
        if with_gradient:
            logits[rows] = gradient
        losses.append(loss)
        cross_entropies.append(cross_entropy)
    return torch.cat(losses), torch.cat(cross_entropies)


class _KnownGradients(torch.autograd.Function):
    """Attaches a value to the autograd graph, given its gradients with respect to two inputs."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, first: Tensor, second: Tensor, *gradients: Any) -> Tensor:
        ctx.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [None if known is None else known.mul_(scale) for known in ctx.gradients]
        del ctx.gradients  # they were scaled in place: a second backward pass must fail
        return None, *gradients, None, None
