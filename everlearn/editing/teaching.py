"""Trains a loaded model on one task's rows, and calibrates the task's out-of-scope threshold."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from trainers.data.near_duplicates import hold_out_groups
from trainers.data.task import Rows
from trainers.errors import InputError
from trainers.methods.abilities import Confidences, Editable, Replaying
from trainers.methods.base import Method, give_lesson
from trainers.methods.calibration import calibrate, served_confidences
from trainers.methods.lesson import Lesson
from trainers.store.manifest import DIGITS
from trainers.store.model import Model
from trainers.stream.lesson_warnings import lesson_warnings
from trainers.stream.metrics import Scores
from trainers.training import seeded

HELD_OUT_SHARE = 0.1
"""The share of a task's rows that is held out for calibration."""
FINAL_PASS_SHARE = 0.2
"""The length of a replay method's final pass over all rows, as a share of its main training."""
MIN_PSEUDO_SAMPLES = 50
"""The minimum number of pseudo samples for each old task, however few the new rows are."""
Watch = Callable[[str, str, int, int], None]
"""A progress callback. It receives the task, the phase, the step and the number of steps."""
Learn = Callable[[Rows], None]


def ignore_progress(task: str, phase: str, step: int, steps: int) -> None:
    pass


def teach(model: Model, task: str, rows: Rows, watch: Watch, final: bool = True) -> list[str]:
    """Train the model on a task's rows, update its manifest, and return warnings for the user.

    For an editable method, the rows replace those that the task had. `final` says that no other
    task follows in this command.
    """
    notes: Scores = {}

    def learn(lesson_rows: Rows) -> None:
        lesson = Lesson(task, lesson_rows, final=final, progress=partial(watch, task), notes=notes)
        give_lesson(model.method, lesson)

    method, tasks = model.method, model.manifest.tasks
    old = tasks.get(task)
    if isinstance(method, Editable):
        learn(rows)
        learned = calibrate(method, rows, method.held_out_confidences(task))
    elif isinstance(method, Replaying):
        with seeded(method.context.seed, task, "probes"):
            probes = method.pseudo_utterances(MIN_PSEUDO_SAMPLES)
        learned = calibrate(method, rows, _teach_with_replay(model, task, rows, learn, probes))
        if old:  # a few new rows say little about the whole task, so keep its old calibration
            new = {k: power for k, power in learned.exponents.items() if k not in old.labels}
            learned.exponents = old.exponents | new
            learned.labels = sorted({*learned.labels, *old.labels})
            learned.threshold = min(learned.threshold or 1.0, old.threshold)
    elif old:
        raise InputError(
            f"This model has the task {task!r}, and {method.name} cannot add to a task that it has "
            "learned. Give the rows a task of their own with --task, or use --method modular."
        )
    else:
        learned = calibrate(method, rows, _teach_twice(model, task, rows, learn))
    if not tasks:  # on the first task, a lack of pseudo samples needs no warning
        notes.pop("pseudo_samples", None)
    learned.threshold = round(learned.threshold, DIGITS)
    tasks[task] = learned
    model.manifest.stream = None
    return lesson_warnings(task, notes)


def _teach_with_replay(
    model: Model, task: str, rows: Rows, learn: Learn, probes: dict[str, list[str]]
) -> Confidences:
    """Train a replay method, and return its confidences on rows that it had not yet seen.

    It trains without the held-out rows, measures those, and ends with a short pass over all rows.

    Old tasks have no rows left to calibrate on. Each one's threshold is lowered by the median
    factor by which the confidence falls on its `probes`, which were generated before training.
    """
    kept, held_out = hold_out_groups(rows, HELD_OUT_SHARE, task)
    method, settings, tasks = model.method, model.method.settings, model.manifest.tasks
    generated = {name: texts for name, texts in probes.items() if texts}
    before = {name: _confidences(method, name, texts) for name, texts in generated.items()}

    min_ratio = MIN_PSEUDO_SAMPLES * len(tasks) / len(kept)
    ratio = settings.replay_ratio and max(settings.replay_ratio, min_ratio)
    method.settings = settings.model_copy(update={"replay_ratio": ratio})
    learn(kept)
    unseen = served_confidences(method, task, held_out)
    if held_out:
        short = {
            k: math.ceil(FINAL_PASS_SHARE * getattr(settings, k)) for k in ("epochs", "min_steps")
        }
        method.settings = method.settings.model_copy(update=short)
        learn(rows)
    method.settings = settings

    for name, texts in generated.items():
        ratios = np.divide(_confidences(method, name, texts), np.maximum(before[name], 1e-9))
        lowered = tasks[name].threshold * min(1, float(np.median(ratios)))
        tasks[name].threshold = round(lowered, DIGITS)
    return unseen


def _teach_twice(model: Model, task: str, rows: Rows, learn: Learn) -> Confidences:
    """Train on all rows, and return held-out confidences from a first, discarded fit."""
    kept, held_out = hold_out_groups(rows, HELD_OUT_SHARE, task)
    unseen: Confidences = []
    if held_out:
        state = copy.deepcopy(model.method.state()) if model.manifest.tasks else None
        learn(kept)
        unseen = served_confidences(model.method, task, held_out)
        model.reset()
        if state:
            model.method.restore(state)
    learn(rows)
    return unseen


def _confidences(method: Method, task: str, texts: Sequence[str]) -> list[float]:
    return [found.confidence or 0.0 for found in method.serve(texts, task)]
