"""The optimiser loop that all methods use, with helpers for seeding and batching."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from trainers.hashing import derive_seed
from trainers.methods.lesson import MAIN_PHASE, Lesson

T = TypeVar("T")
WARM_UP = 0.1
"""The share of the steps during which the learning rate rises."""
MAX_GRADIENT_NORM = 1.0


def optimise(
    parameters: Iterable[nn.Parameter] | Iterable[dict[str, Any]],
    steps: int,
    rate: float,
    lesson: Lesson,
    phase: str = MAIN_PHASE,
) -> Iterator[int]:
    """Yield each step's number, and apply the gradients that the caller's loop body computes.

    The optimiser is a new fused AdamW with gradient clipping. Its learning rate rises to `rate`
    over the first tenth of the steps, then falls linearly. Give a `phase` when training anything
    other than the model that predicts, such as a teacher.
    """
    from transformers import get_linear_schedule_with_warmup

    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=0, fused=True)
    trained = flat(optimiser.param_groups)
    # The schedule begins and ends at a rate of 0. So that no step is wasted, it is one step longer
    # than the loop, and `last_epoch=0` skips its first step. torch then requires `initial_lr`.
    for group in optimiser.param_groups:
        group["initial_lr"] = group["lr"]
    warm_up_steps = max(1, round(WARM_UP * steps))
    schedule = get_linear_schedule_with_warmup(optimiser, warm_up_steps, steps + 1, last_epoch=0)
    for step in range(steps):
        yield step
        norm = nn.utils.get_total_norm([p.grad for p in trained if p.grad is not None])
        # Clipping: the fused kernel divides the gradients by `grad_scale` as it reads them.
        vars(optimiser)["grad_scale"] = (norm / MAX_GRADIENT_NORM).clamp(min=1)
        optimiser.step()
        schedule.step()
        # The fused kernel does not mark the weights as changed, which `linear.derived` relies on.
        torch.autograd.graph.increment_version(trained)
        optimiser.zero_grad()
        lesson.progress(phase, step + 1, steps)


@contextmanager
def seeded(seed: int, task: str, purpose: str) -> Iterator[None]:
    """Seed Python, NumPy and torch from the arguments for the duration of the block.

    The generators' states are restored afterwards, so skipping the block changes nothing that
    follows it.
    """
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    python_state, numpy_state = random.getstate(), np.random.get_state()
    number = derive_seed(seed, task, purpose)
    with torch.random.fork_rng(gpus):
        torch.manual_seed(number)
        random.seed(number)
        np.random.seed(number % 2**32)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def shuffled_batches(
    rows: Sequence[T], size: int, epochs: int, rng: np.random.Generator, min_steps: int = 0
) -> list[list[T]]:
    """Shuffle the rows for each epoch, and split them into even batches of at most `size`.

    If that gives fewer than `min_steps` batches, more epochs are added.
    """
    if not rows:
        return []
    per_epoch = math.ceil(len(rows) / size)
    return [
        [rows[index] for index in batch]
        for _ in range(max(epochs, math.ceil(min_steps / per_epoch)))
        for batch in np.array_split(rng.permutation(len(rows)), per_epoch)
    ]


def sample(rows: Sequence[T], count: int, rng: np.random.Generator) -> list[T]:
    """Draw `count` rows without replacement, or all of them if there are fewer."""
    return [rows[index] for index in rng.choice(len(rows), min(count, len(rows)), replace=False)]


def trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [p for module in modules for p in module.parameters() if p.requires_grad]


def flat(parameters: Iterable[Any]) -> list[nn.Parameter]:
    """List the parameters, given either parameters or an optimiser's parameter groups."""
    return [
        p for item in parameters for p in (item["params"] if isinstance(item, dict) else [item])
    ]


def size(parameters: Iterable[torch.Tensor]) -> int:
    """The total number of elements in the tensors."""
    return sum(parameter.numel() for parameter in parameters)
