"""Evaluates a method during a stream, and fills in the final evaluation of its record."""

from collections.abc import Mapping, Sequence

import torch

from trainers.data.near_duplicates import without_near_duplicates
from trainers.data.task import Example, Rows, Target, Task
from trainers.hashing import derive_rng
from trainers.methods.base import Method, Prediction
from trainers.methods.calibration import calibrate, served_confidences
from trainers.stream.metrics import Scores, confusions, distinct, target_scores
from trainers.stream.record import EvalSplit, Features, FinalEvaluation
from trainers.training import sample

PLOTTED_INTENTS, PLOTTED_ROWS, PLOTTED_AXES = 10, 200, 16
CALIBRATION_ROWS = 100


def score(rows: Sequence[Example], predictions: Sequence[Prediction], target: Target) -> Scores:
    return target_scores(rows, [Example("", p.intent, p.slots) for p in predictions], target)


def predict(method: Method, task: Task, split: EvalSplit) -> list[Prediction]:
    """Predict a task's dev or test rows. The method is given the task only under `task`."""
    texts = [row.text for row in getattr(task, split)]
    if method.context.protocol == "task":
        return method.predict(texts, task.name)
    return [Prediction("", intent) for intent in method.classify(texts)]


def evaluate(method: Method, task: Task, split: EvalSplit) -> Scores:
    return score(getattr(task, split), predict(method, task, split), method.context.target)


def add_diagnostics(
    method: Method, task: Task, predictions: Sequence[Prediction], final: FinalEvaluation
) -> None:
    """Add a task's confusions, features and variant scores to the final evaluation.

    `predictions` are the final model's predictions on the task's test rows.
    """
    rows, target = task.test, method.context.target
    texts = [row.text for row in rows]
    if target != "slots":
        gold, predicted = ([str(each.intent) for each in side] for side in (rows, predictions))
        final.confusions[task.name] = confusions(gold, predicted)
        if (features := method.embed(texts, task.name)) is not None:
            final.features[task.name] = _project(features, rows, task.name)
    max_rows = method.settings.variant_rows
    subset = (
        tuple(sample(rows, max_rows, derive_rng(0, task.name, "variants"))) if max_rows else rows
    )
    task_is_given = method.context.protocol == "task"
    for name, variant in (
        method.variants() if task_is_given else {"task_given": method.predict}
    ).items():
        scores = score(subset, variant([row.text for row in subset], task.name), target)
        final.variants.setdefault(name, {})[task.name] = scores


def add_calibration(method: Method, task: Task, final: FinalEvaluation) -> None:
    """Add a task's labels and calibration, which an export needs, to the final evaluation.

    It calibrates on dev rows, and prefers those that are no near duplicates of training rows.
    """
    unseen = without_near_duplicates(task.dev, task.train) or task.dev
    held_out = sample(unseen, CALIBRATION_ROWS, derive_rng(0, task.name, "calibration"))
    learned = calibrate(method, task.train, served_confidences(method, task.name, held_out))
    final.exponents[task.name] = learned.exponents
    final.thresholds[task.name] = learned.threshold
    final.labels[task.name] = learned.labels
    if method.context.target == "both":
        final.slot_types[task.name] = learned.slot_types


def diversity(pseudo: Mapping[str, list[str]], tasks: Sequence[Task]) -> Scores:
    """Return Dist-1 to Dist-4 of the pseudo utterances, and of as many real ones of each task.

    The two samples must have the same size, because Dist-n falls as a sample grows.
    """
    texts: dict[str, list[str]] = {"pseudo": [], "real": []}
    for task in tasks:
        generated = pseudo.get(task.name, [])[: len(task.train)]
        texts["pseudo"] += generated
        real = sample(task.train, len(generated), derive_rng(0, task.name, "diversity"))
        texts["real"] += [row.text for row in real]
    return {f"{kind}_dist_{n}": distinct(texts[kind], n) for kind in texts for n in range(1, 5)}


def _project(features: torch.Tensor, rows: Rows, task: str) -> Features:
    """Project the features of a sample of rows onto their principal components, for plotting."""
    rng = derive_rng(0, task, "plot")
    intents = set(sample(sorted({str(row.intent) for row in rows}), PLOTTED_INTENTS, rng))
    chosen = sample([i for i, row in enumerate(rows) if row.intent in intents], PLOTTED_ROWS, rng)
    points = torch.nn.functional.normalize(features[chosen].cpu().double())
    left, singular_values, _ = torch.linalg.svd(points - points.mean(0), full_matrices=False)
    return Features(
        labels=[str(rows[index].intent) for index in chosen],
        points=(left * singular_values)[:, :PLOTTED_AXES].round(decimals=3).tolist(),
    )
