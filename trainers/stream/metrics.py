"""Metrics, as pure functions of score matrices and predictions.

Scores are percentages, and an undefined metric is None. In a matrix, `scores[i, j]` is the score on
task j after learning task i, or NaN if that was not evaluated.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from trainers.data.task import Example, Slot, Target

Scores = dict[str, float | None]


def average_score(scores: np.ndarray) -> float | None:
    """Mean over all tasks after the last one: A in PLE's eq. 8, and DCL's Score."""
    return mean(scores[-1])


def learning_accuracy(scores: np.ndarray) -> float | None:
    """Mean score on each task just after learning it: LA in PLE's eq. 8."""
    return mean(scores.diagonal())


def forgetting(scores: np.ndarray) -> float | None:
    """Mean drop from each earlier task's best past score: F in PLE's eq. 8.

    The maximum starts once the task has been learned, and leaves out the last row, so the result
    is negative if old tasks improved.
    """
    return mean(scores[j:-1, j].max() - scores[-1, j] for j in range(len(scores) - 1))


def backward_transfer(scores: np.ndarray) -> float | None:
    """Mean change of each earlier task's score since it was learned."""
    return mean((scores[-1] - scores.diagonal())[:-1])


def over_steps(
    metric: Callable[[np.ndarray], float | None], scores: np.ndarray, first: int = 1
) -> float | None:
    """A metric's mean over the stream's steps from `first` on, as in PLE's Table 3."""
    return mean(metric(scores[:step, :step]) for step in range(first, len(scores) + 1))


def matrix_metrics(scores: np.ndarray) -> Scores:
    return {
        "score": average_score(scores),
        "forgetting": forgetting(scores),
        "learning_accuracy": learning_accuracy(scores),
        "backward_transfer": backward_transfer(scores),
        "avg_score": over_steps(average_score, scores),
        "avg_forgetting": over_steps(forgetting, scores, first=2),
        "avg_learning_accuracy": over_steps(learning_accuracy, scores),
    }


def learning_curve_area(curve: Sequence[tuple[int, float]]) -> float | None:
    """DCL's learning curve area (LCA): the mean score over training.

    `curve` has (steps so far, score) points. Each is weighted by the steps since the one before.
    """
    if not curve or not curve[-1][0]:
        return None
    steps, scores = zip(*curve, strict=True)
    return float(np.average(scores, weights=np.diff(steps, prepend=0)))


def target_scores(gold: Sequence[Example], predicted: Sequence[Example], target: Target) -> Scores:
    """The scores of intents, slots or both, each over the rows that have that kind of label.

    For both, `score` is the mean of the intent score and the slot score, or the one that is
    defined.
    """
    pairs = list(zip(gold, predicted, strict=True))
    named = [(row.intent, guess.intent) for row, guess in pairs if row.intent is not None]
    tagged = [(row.slots, guess.slots or ()) for row, guess in pairs if row.slots is not None]
    intents = intent_scores([truth for truth, _ in named], [guess for _, guess in named])
    if target == "intent":
        return intents
    slots = slot_scores([truth for truth, _ in tagged], [guess for _, guess in tagged])
    if target == "slots":
        return slots
    parts = {"intent_score": intents["score"], "slots_score": slots["score"]}
    return intents | slots | parts | {"score": mean(y for y in parts.values() if y is not None)}


def intent_scores(gold: Sequence[str | None], predicted: Sequence[str | None]) -> Scores:
    """Accuracy as `score`, and F1 averaged over the intents in the gold data."""
    hits = Counter(truth for truth, guess in zip(gold, predicted, strict=True) if truth == guess)
    return {
        "score": 100 * hits.total() / len(gold) if gold else None,
        "macro_f1": _macro_f1(hits, Counter(gold), Counter(predicted)),
    }


def confusions(gold: Sequence[str], predicted: Sequence[str]) -> list[tuple[str, str, int]]:
    """The twenty most common mistakes, as (gold intent, predicted intent, count)."""
    wrong = Counter(pair for pair in zip(gold, predicted, strict=True) if pair[0] != pair[1])
    return [(*pair, count) for pair, count in wrong.most_common(20)]


def slot_scores(gold: Sequence[Iterable[Slot]], predicted: Sequence[Iterable[Slot]]) -> Scores:
    """F1 averaged over the slot types in the gold data as `score`, and micro F1.

    A slot is right if its name and its value match, ignoring spacing. Repeated slots each count.
    """
    hits, gold_counts, predicted_counts = _slot_counts(gold, predicted)
    size = gold_counts.total() + predicted_counts.total()
    return {
        "score": _macro_f1(hits, gold_counts, predicted_counts),
        "micro_f1": 200 * hits.total() / size if size else None,
    }


def f1_by_slot_type(
    gold: Sequence[Iterable[Slot]], predicted: Sequence[Iterable[Slot]]
) -> dict[str, tuple[int, float]]:
    """The number of gold spans and the F1 of each slot type in the gold data."""
    hits, gold_counts, predicted_counts = _slot_counts(gold, predicted)
    return {
        name: (n, 200 * hits[name] / (n + predicted_counts[name]))
        for name, n in sorted(gold_counts.items())
    }


def is_exact_match(gold: Example, predicted: Example) -> bool:
    """Whether the prediction matches every label that the gold row has."""
    same_slots = gold.slots is None or _slot_multiset(gold.slots) == _slot_multiset(
        predicted.slots or ()
    )
    return gold.intent in (None, predicted.intent) and same_slots


def auroc(in_scope: Sequence[float], out_of_scope: Sequence[float]) -> float | None:
    """The AUROC of the confidences of in-scope rows against those of out-of-scope rows.

    It is computed here because the light install has no scikit-learn. A tie counts as a half.
    """
    if not (in_scope and out_of_scope):
        return None
    below, upto = (np.sort(out_of_scope).searchsorted(in_scope, side) for side in ("left", "right"))
    return float(50 * (below + upto).mean() / len(out_of_scope))


def distinct(texts: Iterable[str], n: int) -> float | None:
    """Dist-n: the number of distinct word n-grams, as a percentage of all word n-grams."""
    grams = [
        tuple(words[start : start + n])
        for words in map(str.split, texts)
        for start in range(len(words) - n + 1)
    ]
    return 100 * len(set(grams)) / len(grams) if grams else None


def mean(values: Iterable[float | None]) -> float | None:
    """The mean, or None if there are no values or any of them is None or NaN."""
    array = np.array(list(values), dtype=float)
    return float(array.mean()) if len(array) and not np.isnan(array).any() else None


def mean_scores(tasks: Mapping[str, Scores]) -> Scores:
    """The unweighted mean of each score over the tasks.

    For the target `both`, tasks without slots are left out of the means of the slot scores.
    """
    rows = list(tasks.values())
    found = {name: mean(row[name] for row in rows) for name in next(iter(rows), {})}
    if "slots_score" in found:
        tagged = [row for row in rows if row["slots_score"] is not None]
        found |= {name: mean(row[name] for row in tagged) for name in ("slots_score", "micro_f1")}
    return found


def _slot_counts(
    gold: Sequence[Iterable[Slot]], predicted: Sequence[Iterable[Slot]]
) -> list[Counter[str]]:
    """Count the correct, the gold and the predicted slots of each type."""
    totals = [Counter[str]() for _ in range(3)]
    for truth, guess in zip(map(_slot_multiset, gold), map(_slot_multiset, predicted), strict=True):
        for total, bag in zip(totals, (truth & guess, truth, guess), strict=True):
            total.update(name for name, _ in bag.elements())
    return totals


def _macro_f1(hits: Counter, gold_counts: Counter, predicted_counts: Counter) -> float | None:
    return mean(
        200 * hits[name] / (gold_counts[name] + predicted_counts[name]) for name in gold_counts
    )


def _slot_multiset(slots: Iterable[Slot]) -> Counter[tuple[str, str]]:
    return Counter((slot.name, " ".join(slot.value.split())) for slot in slots)
