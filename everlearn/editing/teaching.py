"""Teaching a loaded model one task's rows, and calibrating its out-of-scope threshold."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from trainers.data.near_duplicates import hold_out_groups
from trainers.data.targets import classes_of
from trainers.data.task import Rows
from trainers.errors import InputError
from trainers.methods.abilities import Confidences, Editable, Replaying
from trainers.methods.base import Method, give_lesson
from trainers.methods.calibration import (
    served_confidences,
    small_intent_exponents,
    threshold,
)
from trainers.methods.lesson import Lesson
from trainers.store.manifest import DIGITS, Learned
from trainers.store.model import Model
from trainers.stream.cautions import cautions
from trainers.stream.metrics import Scores
from trainers.training import seeded

HELD_SHARE = 0.1
CLOSING_SHARE = 0.2
"""The last pass of a language model, over every row, as a share of its main training."""
LEAST_REPLAY = 50
"""Pseudo samples of each old task, however few the new rows are."""
Watch = Callable[[str, str, int, int], None]
"""Told of the task, the phase, the step and the number of steps."""
Learn = Callable[[Rows], None]


def unwatched(task: str, phase: str, step: int, steps: int) -> None:
    pass


def teach(model: Model, task: str, rows: Rows, watch: Watch, final: bool = True) -> list[str]:
    """Learn from every row, and return what the user must be told of it.

    For an editable method, the rows replace those that the task had.
    """
    notes: Scores = {}

    def learn(some: Rows) -> None:
        lesson = Lesson(task, some, final=final, progress=partial(watch, task), notes=notes)
        give_lesson(model.method, lesson)

    method, tasks = model.method, model.manifest.tasks
    labels, old = classes_of(rows, model.target), tasks.get(task)
    exponents = small_intent_exponents(method, rows)
    if isinstance(method, Editable):
        learn(rows)
        least = threshold(method.held_out_confidences(task), exponents)
    elif isinstance(method, Replaying):
        with seeded(method.context.seed, task, "probes"):
            probes = method.pseudo_utterances(LEAST_REPLAY)
        least = threshold(_teach_with_replay(model, task, rows, learn, probes), exponents)
        if old:  # a few new rows say little about the whole task
            labels, least = labels | set(old.labels), min(least or 1, old.threshold)
            new = {name: power for name, power in exponents.items() if name not in old.labels}
            exponents = old.exponents | new
    elif old:
        raise InputError(
            f"This model has the task {task!r}, and {method.name} cannot add to a task that it has "
            "learned. Give the rows a task of their own with --task, or use --method modular."
        )
    else:
        least = threshold(_teach_twice(model, task, rows, learn), exponents)
    if not tasks:  # the closing pass replays the task itself, but there was nothing to forget
        notes.pop("pseudo_samples", None)
    tasks[task] = Learned(
        labels=sorted(labels),
        slot_types=sorted(classes_of(rows, "slots")) if model.target == "both" else [],
        threshold=round(least, DIGITS),
        exponents=exponents,
    )
    model.manifest.stream = None
    return cautions(task, notes)


def _teach_with_replay(
    model: Model, task: str, rows: Rows, learn: Learn, probes: dict[str, list[str]]
) -> Confidences:
    """Learn without the held-out rows, calibrate on them, and end with a short pass over all.

    Old tasks have no rows left to calibrate on. Their thresholds sink by as much as the
    confidence does in `probes`, the utterances that the model generated beforehand.
    """
    kept, held = hold_out_groups(rows, HELD_SHARE, task)
    method, settings, tasks = model.method, model.method.settings, model.manifest.tasks
    made = {name: texts for name, texts in probes.items() if texts}
    before = {name: _confidences(method, name, texts) for name, texts in made.items()}

    least = LEAST_REPLAY * len(tasks) / len(kept)
    ratio = settings.replay_ratio and max(settings.replay_ratio, least)
    method.settings = settings.model_copy(update={"replay_ratio": ratio})
    learn(kept)
    unseen = served_confidences(method, task, held)
    if held:
        short = {
            k: math.ceil(CLOSING_SHARE * getattr(settings, k)) for k in ("epochs", "min_steps")
        }
        method.settings = method.settings.model_copy(update=short)
        learn(rows)
    method.settings = settings

    for name, texts in made.items():
        ratios = np.divide(_confidences(method, name, texts), np.maximum(before[name], 1e-9))
        sunk = tasks[name].threshold * min(1, float(np.median(ratios)))
        tasks[name].threshold = round(sunk, DIGITS)
    return unseen


def _teach_twice(model: Model, task: str, rows: Rows, learn: Learn) -> Confidences:
    """Rehearse without the held-out rows, calibrate on them, then go back and learn from all."""
    kept, held = hold_out_groups(rows, HELD_SHARE, task)
    unseen: Confidences = []
    if held:
        state = copy.deepcopy(model.method.state()) if model.manifest.tasks else None
        learn(kept)
        unseen = served_confidences(model.method, task, held)
        model.reset()
        if state:
            model.method.restore(state)
    learn(rows)
    return unseen


def _confidences(method: Method, task: str, texts: Sequence[str]) -> list[float]:
    return [found.confidence or 0.0 for found in method.serve(texts, task)]
