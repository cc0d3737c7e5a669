"""Losses over the vocabulary, a chunk of positions at a time.

Logits are the largest tensors in a step. Here each chunk's gradient is worked out at once, while
its logits exist, so that none is kept for the backward pass.
"""

import math
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

CHUNK_POSITIONS = {"cpu": 160, "cuda": 4096}
TILE_TOKENS = 256
Divergence = Literal["js", "kl"]


class Teacher(NamedTuple):
    """How to distil. With its cached hidden states, `head` gives the teacher's logits again."""

    head: Tensor
    alpha: float
    temperature: float
    divergence: Divergence


def logits_of(hidden: Tensor, head: Tensor) -> Tensor:
    """In float32. On a CPU, tiles of the vocabulary that fit a core's cache are far faster."""
    hidden = hidden.to(head.dtype)
    if not hidden.is_cpu:
        return (hidden @ head.T).float()
    logits, width = hidden.new_empty(len(hidden), len(head)), TILE_TOKENS * torch.get_num_threads()
    for tile, part in zip(head.split(width), logits.split(width, 1), strict=True):
        torch.mm(hidden, tile.T, out=part)
    return logits.float()


def kl_divergence(student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
    """KL(teacher || student) from log-probabilities, and its gradient by the student's logits."""
    target = teacher.exp()
    return torch.linalg.vecdot(target, teacher - student), student.exp().sub_(target)


def js_divergence(student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
    """DCL's eq. 6 from log-probabilities, and its gradient by the student's logits."""
    middle = torch.logaddexp(student, teacher).sub_(math.log(2))
    probabilities, excess = student.exp(), student - middle
    from_student = torch.linalg.vecdot(probabilities, excess)
    from_teacher = -torch.linalg.vecdot(teacher.exp(), middle.sub_(teacher))
    gradient = excess.sub_(from_student[:, None]).mul_(probabilities).mul_(0.5)
    return (from_student + from_teacher) / 2, gradient


DIVERGENCES = {"js": js_divergence, "kl": kl_divergence}


def head_loss(
    hidden: Tensor,
    head: Tensor,
    targets: Tensor,
    weights: Tensor,
    dtype: torch.dtype,
    teacher: Teacher | None = None,
    teacher_hidden: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The weighted sum of the positions' losses, and each one's cross-entropy, to be logged.

    A position's loss is its cross-entropy. The last `len(teacher_hidden)` positions are distilled
    instead, by DCL's eq. 7: alpha tau^2 divergence + (1 - alpha) cross-entropy.
    """
    wanted = [torch.is_grad_enabled() and tensor.requires_grad for tensor in (hidden, head)]
    with torch.no_grad():
        table = head.to(dtype)
        plain = len(hidden) - (0 if teacher_hidden is None else len(teacher_hidden))
        total, entropies = hidden.new_zeros(()), torch.empty_like(weights)
        by_hidden = torch.empty_like(hidden) if wanted[0] else None
        by_head = None
        for chunk in _chunks(len(hidden), CHUNK_POSITIONS[hidden.device.type]):
            logits = logits_of(hidden[chunk], table)
            losses, gradient = _cross_entropy(logits, targets[chunk], any(wanted))
            entropies[chunk] = losses
            if teacher is not None and teacher_hidden is not None and chunk.stop > plain:
                first = max(plain - chunk.start, 0)
                taught = teacher_hidden[chunk.start + first - plain : chunk.stop - plain]
                _distil(logits[first:], taught, teacher, losses[first:], gradient[first:])
            total += losses @ weights[chunk]
            gradient, scale = gradient.to(dtype), weights[chunk, None]
            if by_hidden is not None:
                by_hidden[chunk] = (gradient @ table) * scale
            if wanted[1]:
                by_head = _add_product(by_head, gradient.T, (hidden[chunk] * scale).to(dtype))
    return _KnownGradients.apply(total, hidden, head, by_hidden, by_head), entropies


def _chunks(count: int, most: int) -> list[slice]:
    """Equal chunks: a small last one would read the whole table for a few positions."""
    size = -(-count // -(-count // most))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _cross_entropy(logits: Tensor, targets: Tensor, with_gradient: bool) -> tuple[Tensor, Tensor]:
    result, targets = logits.log_softmax(1), targets[:, None]
    losses = -result.gather(1, targets)
    if with_gradient:
        result.exp_().scatter_(1, targets, (-losses).expm1())
    return losses[:, 0], result


def _distil(
    logits: Tensor, hidden: Tensor, teacher: Teacher, losses: Tensor, gradient: Tensor
) -> None:
    """Turn cross-entropies and their gradients into those of eq. 7, in place."""
    head, alpha, temperature, kind = teacher
    soft = logits_of(hidden / temperature, head).log_softmax(1)
    divergence, slope = DIVERGENCES[kind](logits.div_(temperature).log_softmax(1), soft)
    losses.lerp_(divergence * temperature**2, alpha)
    gradient.lerp_(slope.mul_(temperature), alpha)


def _add_product(total: Tensor | None, left: Tensor, right: Tensor) -> Tensor:
    if total is None:
        return (left @ right).float()
    return total.addmm_(left, right) if left.dtype == total.dtype else total.add_(left @ right)


class _KnownGradients(torch.autograd.Function):
    """Joins a value to the graph, given its gradients by two inputs."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, first: Tensor, second: Tensor, *gradients: Any) -> Tensor:
        ctx.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [None if known is None else known.mul_(scale) for known in ctx.gradients]
        del ctx.gradients  # they were scaled in place: a second backward pass must fail
        return None, *gradients, None, None
