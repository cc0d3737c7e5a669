"""Calibrates a task's out-of-scope threshold from the confidences on held-out rows.

Streams hold out dev rows (`stream/evaluation.py`), and `everlearn learn` holds out training rows.
"""

from collections.abc import Sequence

import numpy as np

from trainers.answering.answers import adjust_confidence
from trainers.data.near_duplicates import effective_sizes
from trainers.data.targets import classes_of
from trainers.data.task import Example, Rows
from trainers.methods.abilities import Confidences
from trainers.methods.base import Method
from trainers.store.manifest import TaskInfo

REJECTED_SHARE = 0.05
"""The share of in-scope utterances that the out-of-scope threshold rejects."""
AMPLE_ROWS = 20
"""An intent with at least this many distinct rows is never treated as small."""


def calibrate(method: Method, rows: Rows, held_out: Confidences) -> TaskInfo:
    """Return a task's labels, out-of-scope threshold and confidence exponents.

    `rows` are its training rows, and `held_out` has the confidences on rows that the method had
    not seen. Without any of those, the threshold is 0.
    """
    target, exponents = method.context.target, _small_intent_exponents(method, rows)
    values = [adjust_confidence(value, intent, exponents) for intent, value in held_out]
    return TaskInfo(
        labels=sorted(classes_of(rows, target)),
        slot_types=sorted(classes_of(rows, "slots")) if target == "both" else [],
        threshold=float(np.quantile(values, REJECTED_SHARE, method="lower")) if values else 0.0,
        exponents=exponents,
    )


def _small_intent_exponents(method: Method, rows: Rows) -> dict[str, float]:
    """Return, for each small intent, the exponent below 1 that is applied to its confidence.

    An unseen utterance lies farther from two examples than from a hundred, so one shared threshold
    would reject a small intent too often. An intent is small if it has fewer rows than
    `AMPLE_ROWS`, and fewer than half as many as the average row's intent. A balanced task has no
    small intent.
    """
    if method.context.target == "slots":
        return {}
    sizes = effective_sizes(tuple(row for row in rows if row.intent is not None))
    usual = sum(size**2 for size in sizes.values()) / sum(sizes.values())
    ample, power = min(AMPLE_ROWS, usual / 2), method.small_intent_power
    return {name: round((n / ample) ** power, 3) for name, n in sorted(sizes.items()) if n < ample}


def served_confidences(method: Method, task: str, rows: Sequence[Example]) -> Confidences:
    """Return the predicted intent and the confidence for each row, with the task given."""
    found = method.serve([row.text for row in rows], task)
    return [(prediction.intent, prediction.confidence or 0.0) for prediction in found]
