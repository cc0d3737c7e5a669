"""Scoring a method on a task's rows."""

from collections.abc import Mapping, Sequence

import torch

from trainers.data.near_duplicates import unlike
from trainers.data.targets import classes_of
from trainers.data.task import Example, Rows, Target, Task
from trainers.hashing import derive_rng
from trainers.methods.base import Method, Prediction
from trainers.methods.calibration import served_confidences, small_intent_exponents, threshold
from trainers.stream.metrics import Scores, confusions, distinct, target_scores
from trainers.stream.record import Features, FinalEvaluation, Scored
from trainers.training import sample

PLOTTED_INTENTS, PLOTTED_ROWS, PLOTTED_AXES = 10, 200, 16
CALIBRATION_ROWS = 100


def score(rows: Sequence[Example], predictions: Sequence[Prediction], target: Target) -> Scores:
    return target_scores(rows, [Example("", p.intent, p.slots) for p in predictions], target)


def predict(method: Method, task: Task, split: Scored) -> list[Prediction]:
    """By the protocol: only under `task` is the method told whose rows these are."""
    texts = [row.text for row in getattr(task, split)]
    if method.context.protocol == "task":
        return method.predict(texts, task.name)
    return [Prediction("", intent) for intent in method.classify(texts)]


def evaluate(method: Method, task: Task, split: Scored) -> Scores:
    return score(getattr(task, split), predict(method, task, split), method.context.target)


def examine(
    method: Method, task: Task, predictions: Sequence[Prediction], closing: FinalEvaluation
) -> None:
    """Add to `closing` what is measured on the final model alone, given its test predictions."""
    rows, target = task.test, method.context.target
    texts = [row.text for row in rows]
    if target != "slots":
        gold, guessed = ([str(each.intent) for each in side] for side in (rows, predictions))
        closing.confusions[task.name] = confusions(gold, guessed)
        if (features := method.embed(texts, task.name)) is not None:
            closing.features[task.name] = _project(features, rows, task.name)
    most = method.settings.variant_rows
    some = tuple(sample(rows, most, derive_rng(0, task.name, "variants"))) if most else rows
    given = method.context.protocol == "task"
    for name, variant in (method.variants() if given else {"task_given": method.predict}).items():
        scores = score(some, variant([row.text for row in some], task.name), target)
        closing.variants.setdefault(name, {})[task.name] = scores


def calibrate(method: Method, task: Task, closing: FinalEvaluation) -> None:
    """Add to `closing` what an exported model needs of a task."""
    fresh = unlike(task.dev, task.train) or task.dev
    held = sample(fresh, CALIBRATION_ROWS, derive_rng(0, task.name, "calibration"))
    closing.exponents[task.name] = exponents = small_intent_exponents(method, task.train)
    closing.thresholds[task.name] = threshold(
        served_confidences(method, task.name, held), exponents
    )
    closing.labels[task.name] = sorted(classes_of(task.train, method.context.target))
    if method.context.target == "both":
        closing.slot_types[task.name] = sorted(classes_of(task.train, "slots"))


def diversity(pseudo: Mapping[str, list[str]], tasks: Sequence[Task]) -> Scores:
    """Dist-1 to Dist-4 of pseudo utterances, and of as many real ones of the same tasks.

    The numbers must be equal, because Dist-n falls as a sample grows.
    """
    texts: dict[str, list[str]] = {"pseudo": [], "real": []}
    for task in tasks:
        made = pseudo.get(task.name, [])[: len(task.train)]
        texts["pseudo"] += made
        real = sample(task.train, len(made), derive_rng(0, task.name, "diversity"))
        texts["real"] += [row.text for row in real]
    return {f"{kind}_dist_{n}": distinct(texts[kind], n) for kind in texts for n in range(1, 5)}


def _project(features: torch.Tensor, rows: Rows, task: str) -> Features:
    rng = derive_rng(0, task, "plot")
    intents = set(sample(sorted({str(row.intent) for row in rows}), PLOTTED_INTENTS, rng))
    chosen = sample([i for i, row in enumerate(rows) if row.intent in intents], PLOTTED_ROWS, rng)
    points = torch.nn.functional.normalize(features[chosen].cpu().double())
    left, lengths, _ = torch.linalg.svd(points - points.mean(0), full_matrices=False)
    return Features(
        labels=[str(rows[index].intent) for index in chosen],
        points=(left * lengths)[:, :PLOTTED_AXES].round(decimals=3).tolist(),
    )
