"""The release check of `learn`: the old model and the new one, on the same rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from everlearn.editing.scoring import as_learned, guesses, score_pairs, taught_texts
from everlearn.editing.sources import Named
from trainers.answering.answers import Answering
from trainers.data.annotations import kinds_of
from trainers.data.splits import text_key
from trainers.data.targets import classes_of
from trainers.data.task import Rows
from trainers.errors import InputError

ROUNDING = 1e-9


@dataclass
class Worse:
    label: str
    """An intent, or a slot type."""
    old: float
    new: float


@dataclass
class Check:
    rows: int
    old: float | None
    """The old model's score. None if there was none."""
    new: float
    passed: bool
    worse: list[Worse] = field(default_factory=list)
    """The greatest loss first."""


def check(
    old: Answering | None, new: Answering, named: Named, lessons: Iterable[Rows], notes: list[str]
) -> Check:
    """Rows that only the new model was taught would flatter it, so they are left out."""
    models = [model for model in (old, new) if model]
    kind = kinds_of(new.target)[0]
    known = {x for m in models for t in m.tasks for x in m.manifest.labels(t, kind)}
    rows = as_learned(as_learned(named, models[0]), new)
    rows = [pair for pair in rows if (classes_of([pair[1]], kind) or known) & known]
    learned = {text_key(row.text) for rows in lessons for row in rows}
    learned -= taught_texts(old) if old else set()
    if (unseen := [pair for pair in rows if text_key(pair[1].text) not in learned]) and old:
        if left_out := len(rows) - len(unseen):
            notes.append(f"The check leaves out {left_out:,} row(s) that were taught just now.")
        rows = unseen
    elif old and rows:
        notes.append("All rows of the check were taught just now, so it favours the new model.")
    *before, after = (score_pairs(guesses(model, rows), model.target) for model in models)
    if after["score"] is None:
        raise InputError("The rows to check on have no label that the model knows.")
    if not before:
        return Check(len(rows), None, after["score"], passed=True)
    [scores] = before
    passed = after["score"] >= scores["score"] - ROUNDING
    return Check(len(rows), scores["score"], after["score"], passed, _worse(scores, after))


def _worse(old: dict[str, Any], new: dict[str, Any]) -> list[Worse]:
    found = [
        Worse(label, scores["score"], new[part][label]["score"])
        for part in ("intents", "slots")
        for label, scores in old.get(part, {}).items()
    ]
    return sorted((w for w in found if w.new < w.old - ROUNDING), key=lambda w: w.new - w.old)
