"""The one optimiser loop, and the seeding and batching around it."""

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
MAX_GRADIENT_NORM = 1.0


def optimise(
    parameters: Iterable[nn.Parameter] | Iterable[dict[str, Any]],
    steps: int,
    rate: float,
    lesson: Lesson,
    phase: str = MAIN_PHASE,
) -> Iterator[int]:
    """Yield each step's number; the loop's body computes gradients, and they are then applied.

    The optimiser is a new fused AdamW with clipping. Its rate rises over the first tenth of the
    steps, then falls linearly. Give a `phase` when training anything but the model that predicts.
    """
    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=0, fused=True)
    peaks = [group["lr"] for group in optimiser.param_groups]
    trained = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    rising = max(1, round(WARM_UP * steps))
    for step in range(steps):
        yield step
        share = min((step + 1) / rising, (steps - step) / (steps - rising + 1))
        for group, peak in zip(optimiser.param_groups, peaks, strict=True):
            group["lr"] = peak * share
        norm = nn.utils.get_total_norm([p.grad for p in trained if p.grad is not None])
        # The fused kernel divides by this as it reads the gradients, which saves a pass over them.
        vars(optimiser)["grad_scale"] = (norm / MAX_GRADIENT_NORM).clamp(min=1)
        optimiser.step()
        torch.autograd.graph.increment_version(trained)  # the fused kernel does not
        optimiser.zero_grad()
        lesson.progress(phase, step + 1, steps)


@contextmanager
def seeded(seed: int, task: str, purpose: str) -> Iterator[None]:
    """Make the global random numbers in the block depend on the arguments alone, and on leaving
    put them back as they were, so that skipping the block changes nothing after it."""
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    of_python, of_numpy = random.getstate(), np.random.get_state()
    number = derive_seed(seed, task, purpose)
    with torch.random.fork_rng(gpus):
        torch.manual_seed(number)
        random.seed(number)
        np.random.seed(number % 2**32)
        try:
            yield
        finally:
            random.setstate(of_python)
            np.random.set_state(of_numpy)


def shuffled_batches(
    rows: Sequence[T], size: int, epochs: int, rng: np.random.Generator, min_steps: int = 0
) -> list[list[T]]:
    """Every row once in each epoch, in batches of at most `size` that are as equal as can be.

    Few rows get more epochs, until there are `min_steps` batches.
    """
    count = -(-len(rows) // size)
    return [
        [rows[index] for index in batch]
        for _ in range(max(epochs, -(-min_steps // count)) if rows else 0)
        for batch in np.array_split(rng.permutation(len(rows)), count)
    ]


def sample(rows: Sequence[T], count: int, rng: np.random.Generator) -> list[T]:
    """`count` different rows, or all of them if there are fewer."""
    return [rows[index] for index in rng.choice(len(rows), min(count, len(rows)), replace=False)]


def trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [p for module in modules for p in module.parameters() if p.requires_grad]


def flat(parameters: Iterable[Any]) -> list[nn.Parameter]:
    """Parameters, from themselves or from AdamW's groups of them."""
    return [
        p for item in parameters for p in (item["params"] if isinstance(item, dict) else [item])
    ]


def size(parameters: Iterable[torch.Tensor]) -> int:
    return sum(parameter.numel() for parameter in parameters)
