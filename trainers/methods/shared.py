"""Caching training that depends on one task only, so that all task orders share it."""

from collections.abc import Callable

import torch

from trainers.methods.lesson import MAIN_PHASE, Lesson
from trainers.store.cache import Cache, Tensors

STEPS, LOGGED = "lesson/steps", "lesson/logged/"


def train_once(
    cache: Cache, key: object, lesson: Lesson, train: Callable[[Lesson], Tensors]
) -> Tensors:
    """Return the tensors that `train` produces, from the cache if they are there.

    `key` must cover every input of `train`. The step count and the logged losses are cached too and
    passed on to the lesson, so a stream's record does not depend on which stream did the training.
    """
    steps = []

    def progress(phase: str, step: int, total: int) -> None:
        steps.append(step)
        lesson.progress(phase, step, total)

    def compute() -> Tensors:
        scratch_lesson = Lesson(lesson.name, lesson.train, progress=progress)
        tensors = train(scratch_lesson)
        scratch_lesson.history()  # raises if training diverged, before the result is stored
        logged = {
            LOGGED + name: torch.stack(values) for name, values in scratch_lesson.logged.items()
        }
        return tensors | logged | {STEPS: torch.tensor(len(steps))}

    tensors = cache.get("trained", key, compute, trained=True)
    for name in [name for name in tensors if name.startswith(LOGGED)]:
        lesson.logged[name.removeprefix(LOGGED)] += tensors.pop(name)
    total = int(tensors.pop(STEPS))
    for step in range(len(steps), total):
        lesson.progress(MAIN_PHASE, step + 1, total)
    return tensors
