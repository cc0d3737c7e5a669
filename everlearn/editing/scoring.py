"""Scoring a model on labelled rows."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from everlearn.editing.sources import Data, Named, held_out_rows
from everlearn.loading import Loadable, loaded
from trainers.answering.answers import Answer, Answering
from trainers.data.annotations import KINDS, kinds_of, renamed
from trainers.data.spec import Columns
from trainers.data.splits import text_key
from trainers.data.targets import classes_of
from trainers.data.task import Example, Kind, Target
from trainers.errors import InputError
from trainers.stream.metrics import (
    auroc,
    confusions,
    f1_by_slot_type,
    is_wholly_right,
    mean,
    target_scores,
)

log = logging.getLogger(__name__)

Pairs = list[tuple[Example, Answer]]


def evaluate(
    model: Loadable,
    data: Data,
    task: str | None = None,
    threshold: float | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Scores as percentages. Without `task` the model must find it, as it must in use.

    Rows that it was taught, and rows with labels that it never learned, are scored apart.
    `settings` name the columns.
    """
    model, named = loaded(model), held_out_rows(data, Columns.for_model(settings or {}))
    named = as_learned(labelled(named, model.target), model)
    task, kinds = (
        None if task is None else model.manifest.require_task(task),
        kinds_of(model.target),
    )
    rows = [row for _, row in named]
    unknown = {kind: classes_of(rows, kind) - _known(model, kind, task) for kind in kinds}
    learned = taught_texts(model)
    pairs = guesses(model, named, task, threshold)
    inside: Pairs = []
    outside: Pairs = []
    taught: Pairs = []
    for row, answer in pairs:
        kind = next(kind for kind in kinds if getattr(row, kind) is not None)
        labels = classes_of([row], kind)
        is_outside, is_taught = labels and labels <= unknown[kind], text_key(row.text) in learned
        slots = row.slots and tuple(s for s in row.slots if s.name not in unknown.get("slots", ()))
        group = outside if is_outside else taught if is_taught else inside
        group.append((row._replace(slots=slots), answer))
    if taught:
        log.warning("The model was taught %d of these rows, so they are scored apart.", len(taught))
    return {
        "target": model.target,
        "task": task,
        "rows": len(inside),
        **score_pairs(inside, model.target),
        "rejected": _rejected(inside),
        "shortened": sum(answer.shortened for _, answer in pairs),
        "taught": {"rows": len(taught), "score": score_pairs(taught, model.target)["score"]},
        "out_of_scope": {
            "rows": len(outside),
            "labels": sorted(label for labels in unknown.values() for label in labels),
            "rejected": _rejected(outside),
            "auroc": auroc(*([a.confidence for _, a in part] for part in (inside, outside))),
        },
    }


def labelled(named: Named, target: Target) -> Named:
    """The rows that can be scored. Slots may be left unannotated, but not in all rows."""
    kept = [
        (n, row) for n, row in named if any(getattr(row, k) is not None for k in kinds_of(target))
    ]
    if len(kept) < len(named) and (target == "intent" or not kept):
        text = next(row.text for _, row in named if getattr(row, kinds_of(target)[0]) is None)
        raise InputError(f"{text[:60]!r} has no label for the target, {target}.")
    if left_out := len(named) - len(kept):
        log.warning("Left out %d row(s) whose slots were not annotated.", left_out)
    return kept


def taught_texts(model: Answering) -> set[str]:
    """The keys of the texts that the model keeps of its lessons."""
    return {text_key(row.text) for rows in model.kept_rows().values() for row in rows}


def as_learned(named: Named, model: Answering) -> Named:
    """Labels that the model has in another letter case are not out of scope."""
    found = [row for _, row in named]
    for kind in KINDS:
        spellings = model.manifest.spellings(kind)
        names = {name: spellings.get(name.casefold(), name) for name in classes_of(found, kind)}
        found = list(renamed(tuple(found), names, kind))
    return [(name, row) for (name, _), row in zip(named, found, strict=True)]


def guesses(
    model: Answering, named: Named, task: str | None = None, threshold: float | None = None
) -> Pairs:
    """A row that names one of the model's tasks can be right only if that task is found."""
    manifest, kind = model.manifest, kinds_of(model.target)[0]
    routed = not task and manifest.protocol == "task"
    owners = {name: manifest.task_named(name) for name in {n for n, _ in named if n and routed}}
    answers, pairs = model.predict([row.text for _, row in named], task, threshold), []
    for (name, row), answer in zip(named, answers, strict=True):
        labels, owner = classes_of([row], kind), owners.get(name or "")
        if owner and owner != answer.task and labels <= set(manifest.labels(owner, kind)):
            answer = _misrouted(answer, labels)
        pairs.append((row, answer))
    return pairs


def score_pairs(pairs: Pairs, target: Target) -> dict[str, Any]:
    gold, guessed = [row for row, _ in pairs], [Example("", a.intent, a.slots) for _, a in pairs]
    found: dict[str, Any] = dict(target_scores(gold, guessed, target))
    if target != "slots":
        found |= _by_intent([(row, answer) for row, answer in pairs if row.intent is not None])
    if target != "intent":
        tagged = [(row.slots, answer.slots or ()) for row, answer in pairs if row.slots is not None]
        types = f1_by_slot_type([truth for truth, _ in tagged], [guess for _, guess in tagged])
        found["slots"] = {name: {"spans": n, "score": f1} for name, (n, f1) in types.items()}
        if target == "slots":
            gold = [row._replace(intent=None) for row in gold]
        found["exact_match"] = mean(
            100.0 * is_wholly_right(*p) for p in zip(gold, guessed, strict=True)
        )
    return found


def _known(model: Answering, kind: Kind, task: str | None) -> set[str]:
    return {
        x for name in ([task] if task else model.tasks) for x in model.manifest.labels(name, kind)
    }


def _misrouted(answer: Answer, labels: set[str]) -> Answer:
    """An answer from the wrong task, in which the right labels' namesakes bear that task's name."""

    def named(label: str) -> str:
        return f"{label} (in {answer.task})" if label in labels else label

    slots = answer.slots and tuple(slot._replace(name=named(slot.name)) for slot in answer.slots)
    return replace(answer, intent=answer.intent and named(answer.intent), slots=slots)


def _by_intent(pairs: Pairs) -> dict[str, Any]:
    gold, guessed = [str(row.intent) for row, _ in pairs], [str(a.intent) for _, a in pairs]
    counts = Counter(zip(gold, guessed, strict=True))
    return {
        "intents": {
            intent: {"rows": rows, "score": 100 * counts[intent, intent] / rows}
            for intent, rows in sorted(Counter(gold).items())
        },
        "confusions": confusions(gold, guessed),
    }


def _rejected(pairs: Sequence[tuple[Example, Answer]]) -> float | None:
    return mean(100.0 * (not answer.in_scope) for _, answer in pairs)
