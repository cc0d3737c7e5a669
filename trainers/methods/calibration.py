"""Out-of-scope thresholds, from the confidence in rows that a model has not learned."""

from collections.abc import Sequence

import numpy as np

from trainers.answering.answers import adjusted
from trainers.data.near_duplicates import effective_sizes
from trainers.data.task import Example, Rows
from trainers.methods.abilities import Confidences
from trainers.methods.base import Method

REJECTED_SHARE = 0.05
"""The share of in-scope utterances that the out-of-scope threshold turns away."""
AMPLE_ROWS = 20


def threshold(confidences: Confidences, exponents: dict[str, float]) -> float:
    """The confidence under which to call text out of scope."""
    values = [adjusted(value, intent, exponents) for intent, value in confidences]
    return float(np.quantile(values, REJECTED_SHARE, method="lower")) if values else 0.0


def small_intent_exponents(method: Method, rows: Rows) -> dict[str, float]:
    """The power, below 1, to which the confidence in each of a task's small intents is raised.

    An unseen utterance lies farther from two examples than from a hundred, so one threshold would
    turn a small intent away. An intent is small if it has fewer than `AMPLE_ROWS`, and fewer than
    half of what the average row's intent has. A balanced task has none.
    """
    if method.context.target == "slots":
        return {}
    sizes = effective_sizes(tuple(row for row in rows if row.intent is not None))
    usual = sum(size**2 for size in sizes.values()) / sum(sizes.values())
    ample, power = min(AMPLE_ROWS, usual / 2), method.small_intent_power
    return {name: round((n / ample) ** power, 3) for name, n in sorted(sizes.items()) if n < ample}


def served_confidences(method: Method, task: str, rows: Sequence[Example]) -> Confidences:
    found = method.serve([row.text for row in rows], task)
    return [(prediction.intent, prediction.confidence or 0.0) for prediction in found]
