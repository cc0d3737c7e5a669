"""The release check of `learn --check`, which scores the old and the new model on the same rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from everlearn.editing.scoring import (
    known_labels,
    match_label_case,
    predict_pairs,
    score_pairs,
    taught_texts,
)
from everlearn.editing.sources import TaskRows
from trainers.answering.answers import Answering
from trainers.data.annotations import kinds_of
from trainers.data.splits import text_key
from trainers.data.targets import classes_of
from trainers.data.task import Rows
from trainers.errors import InputError

TOLERANCE = 1e-9


@dataclass
class Regression:
    """An intent or a slot type on which the new model scores lower than the old one."""

    label: str
    old: float
    new: float


@dataclass
class Check:
    """The result of the release check. It passes unless the new model's score is lower."""

    rows: int
    old: float | None
    """The old model's score, or None if there was no old model."""
    new: float
    passed: bool
    worse: list[Regression] = field(default_factory=list)
    """The labels whose scores fell, with the largest fall first."""


def check(
    old: Answering | None,
    new: Answering,
    named: TaskRows,
    lessons: Iterable[Rows],
    notes: list[str],
) -> Check:
    """Score both models on the held-out rows in `named`. Warnings are appended to `notes`.

    Rows whose labels neither model knows are left out. So are rows that only the new model was
    trained on, as part of `lessons`, because they would inflate its score.
    """
    models = [model for model in (old, new) if model]
    kind = kinds_of(new.target)[0]
    known = {label for model in models for label in known_labels(model, kind)}
    rows = match_label_case(match_label_case(named, models[0]), new)
    rows = [pair for pair in rows if (classes_of([pair[1]], kind) or known) & known]
    learned = {text_key(row.text) for rows in lessons for row in rows}
    learned -= taught_texts(old) if old else set()
    if (unseen := [pair for pair in rows if text_key(pair[1].text) not in learned]) and old:
        if left_out := len(rows) - len(unseen):
            notes.append(f"The check leaves out {left_out:,} row(s) that were taught just now.")
        rows = unseen
    elif old and rows:
        notes.append("All rows of the check were taught just now, so it favours the new model.")
    *before, after = (score_pairs(predict_pairs(model, rows), model.target) for model in models)
    if after["score"] is None:
        raise InputError("The rows to check on have no label that the model knows.")
    if not before:
        return Check(len(rows), None, after["score"], passed=True)
    [scores] = before
    passed = after["score"] >= scores["score"] - TOLERANCE
    return Check(len(rows), scores["score"], after["score"], passed, _regressions(scores, after))


def _regressions(old: dict[str, Any], new: dict[str, Any]) -> list[Regression]:
    found = [
        Regression(label, scores["score"], new[part][label]["score"])
        for part in ("intents", "slots")
        for label, scores in old.get(part, {}).items()
    ]
    return sorted((w for w in found if w.new < w.old - TOLERANCE), key=lambda w: w.new - w.old)
