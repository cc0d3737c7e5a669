"""Scoring a model on labelled rows, with those that it never learned reported apart."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from trainers.data.spec import Columns
from trainers.data.targets import classes_of
from trainers.data.task import Example
from trainers.errors import InputError
from trainers.evaluation import CONFUSIONS
from trainers.metrics import intent_scores, mean, slot_scores
from trainers.serving.model import Answer, Model
from trainers.serving.sources import Data, held_out_rows, read

Pairs = list[tuple[Example, Answer]]


def evaluate(
    model: Model,
    data: Data,
    task: str | None = None,
    threshold: float | None = None,
    columns: Columns | None = None,
) -> dict[str, Any]:
    """Scores as percentages. Without `task` the model must find it, as it must in use."""
    [whole] = read(data, columns or Columns(), "evaluation", held_out_rows)
    for row in whole.train:
        if getattr(row, model.target) is None:
            raise InputError(f"{row.text[:60]!r} has no label for the target, {model.target}.")
    task = None if task is None else model.manifest.require_task(task)
    known = {n for name, names in model.tasks.items() if task in (None, name) for n in names}
    unknown = classes_of(whole.train, model.target) - known if known else set()
    answers = model.stream((row.text for row in whole.train), task, threshold)
    inside: Pairs = []
    outside: Pairs = []
    for row, answer in zip(whole.train, answers, strict=True):
        labels = classes_of([row], model.target)
        (outside if labels and labels <= unknown else inside).append((row, answer))
    return {
        "target": model.target,
        "task": task,
        "rows": len(inside),
        **(_intents(inside) if model.target == "intent" else _slots(inside, unknown)),
        "rejected": _rejected(inside),
        "out_of_scope": {
            "rows": len(outside),
            "labels": sorted(unknown),
            "rejected": _rejected(outside),
            "auroc": auroc(*([a.confidence for _, a in pairs] for pairs in (inside, outside))),
        },
    }


def auroc(inside: Sequence[float], outside: Sequence[float]) -> float | None:
    """How often, in percent, an in-scope row has more confidence than an out-of-scope one."""
    from sklearn.metrics import roc_auc_score

    if not (inside and outside):
        return None
    return 100 * float(roc_auc_score([1] * len(inside) + [0] * len(outside), [*inside, *outside]))


def _intents(pairs: Pairs) -> dict[str, Any]:
    gold, guessed = [str(row.intent) for row, _ in pairs], [str(a.intent) for _, a in pairs]
    counts = Counter(zip(gold, guessed, strict=True))
    wrong = [(*pair, n) for pair, n in counts.most_common() if pair[0] != pair[1]]
    return {
        **intent_scores(gold, guessed),
        "intents": {
            intent: {"rows": rows, "score": 100 * counts[intent, intent] / rows}
            for intent, rows in sorted(Counter(gold).items())
        },
        "confusions": wrong[:CONFUSIONS],
    }


def _slots(pairs: Pairs, unknown: set[str]) -> dict[str, Any]:
    gold = [[slot for slot in row.slots or () if slot.name not in unknown] for row, _ in pairs]
    return dict(slot_scores(gold, [answer.slots or () for _, answer in pairs]))


def _rejected(pairs: Pairs) -> float | None:
    return mean(100.0 * (not answer.in_scope) for _, answer in pairs)
