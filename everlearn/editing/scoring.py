"""`evaluate`, which scores a saved model on labelled rows."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from everlearn.editing.sources import Data, TaskRows, held_out_rows
from everlearn.loading import Loadable, ensure_loaded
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
    is_exact_match,
    mean,
    target_scores,
)

log = logging.getLogger(__name__)

Pairs = list[tuple[Example, Answer]]
"""Each gold row with the model's answer to it."""


def evaluate(
    model: Loadable,
    data: Data,
    task: str | None = None,
    threshold: float | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Score a model on labelled rows, in percent. Without `task`, the model must find the task.

    Rows that the model was trained on, and rows whose labels it never learned, are scored
    separately. `settings` names the files' columns.
    """
    model, named = ensure_loaded(model), held_out_rows(data, Columns.for_model(settings or {}))
    named = match_label_case(scorable_rows(named, model.target), model)
    task = None if task is None else model.manifest.require_task(task)
    kinds = kinds_of(model.target)
    rows = [row for _, row in named]
    unknown = {kind: classes_of(rows, kind) - known_labels(model, kind, task) for kind in kinds}
    learned = taught_texts(model)
    pairs = predict_pairs(model, named, task, threshold)
    in_scope_rows: Pairs = []
    out_of_scope_rows: Pairs = []
    taught: Pairs = []
    for row, answer in pairs:
        kind = next(kind for kind in kinds if getattr(row, kind) is not None)
        labels = classes_of([row], kind)
        is_out_of_scope, is_taught = (
            labels and labels <= unknown[kind],
            text_key(row.text) in learned,
        )
        slots = row.slots and tuple(s for s in row.slots if s.name not in unknown.get("slots", ()))
        group = out_of_scope_rows if is_out_of_scope else taught if is_taught else in_scope_rows
        group.append((row._replace(slots=slots), answer))
    if taught:
        log.warning("The model was taught %d of these rows, so they are scored apart.", len(taught))
    return {
        "target": model.target,
        "task": task,
        "rows": len(in_scope_rows),
        **score_pairs(in_scope_rows, model.target),
        "rejected": _rejected(in_scope_rows),
        "shortened": sum(answer.shortened for _, answer in pairs),
        "taught": {"rows": len(taught), "score": score_pairs(taught, model.target)["score"]},
        "out_of_scope": {
            "rows": len(out_of_scope_rows),
            "labels": sorted(label for labels in unknown.values() for label in labels),
            "rejected": _rejected(out_of_scope_rows),
            "auroc": auroc(
                *([a.confidence for _, a in part] for part in (in_scope_rows, out_of_scope_rows))
            ),
        },
    }


def scorable_rows(named: TaskRows, target: Target) -> TaskRows:
    """Return the rows that have a label for the target.

    Raises `InputError` if no row has one, or if the target is intents and any row lacks one.
    """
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
    """Return the `text_key` of each training row that the model stores."""
    return {text_key(row.text) for rows in model.kept_rows().values() for row in rows}


def match_label_case(named: TaskRows, model: Answering) -> TaskRows:
    """Give each label the letter case that the model knows it by, so it is not out of scope."""
    found = [row for _, row in named]
    for kind in KINDS:
        spellings = model.manifest.spellings(kind)
        names = {name: spellings.get(name.casefold(), name) for name in classes_of(found, kind)}
        found = list(renamed(tuple(found), names, kind))
    return [(name, row) for (name, _), row in zip(named, found, strict=True)]


def predict_pairs(
    model: Answering, named: TaskRows, task: str | None = None, threshold: float | None = None
) -> Pairs:
    """Pair each row with the model's answer.

    If a row belongs to one of the model's tasks and is routed to another, its answer counts as
    wrong even if the other task has a label of the same name.
    """
    manifest, kind = model.manifest, kinds_of(model.target)[0]
    routed = not task and manifest.protocol == "task"
    owners = {name: manifest.task_named(name) for name in {n for n, _ in named if n and routed}}
    answers, pairs = model.predict([row.text for _, row in named], task, threshold), []
    for (name, row), answer in zip(named, answers, strict=True):
        labels, owner = classes_of([row], kind), owners.get(name or "")
        if owner and owner != answer.task and labels <= set(manifest.labels(owner, kind)):
            answer = _mark_misrouted(answer, labels)
        pairs.append((row, answer))
    return pairs


def score_pairs(pairs: Pairs, target: Target) -> dict[str, Any]:
    """Compute the overall scores, and the scores of each intent and slot type."""
    gold, predicted = [row for row, _ in pairs], [Example("", a.intent, a.slots) for _, a in pairs]
    found: dict[str, Any] = dict(target_scores(gold, predicted, target))
    if target != "slots":
        found |= _by_intent([(row, answer) for row, answer in pairs if row.intent is not None])
    if target != "intent":
        tagged = [(row.slots, answer.slots or ()) for row, answer in pairs if row.slots is not None]
        types = f1_by_slot_type([truth for truth, _ in tagged], [guess for _, guess in tagged])
        found["slots"] = {name: {"spans": n, "score": f1} for name, (n, f1) in types.items()}
        if target == "slots":
            gold = [row._replace(intent=None) for row in gold]
        found["exact_match"] = mean(
            100.0 * is_exact_match(*p) for p in zip(gold, predicted, strict=True)
        )
    return found


def known_labels(model: Answering, kind: Kind, task: str | None = None) -> set[str]:
    """Return the intents or the slot types of one task, or by default of all tasks."""
    tasks = [task] if task else model.tasks
    return {label for name in tasks for label in model.manifest.labels(name, kind)}


def _mark_misrouted(answer: Answer, labels: set[str]) -> Answer:
    """Append the wrong task's name to any of `labels` in the answer, so that they do not match."""

    def qualified(label: str) -> str:
        return f"{label} (in {answer.task})" if label in labels else label

    slots = answer.slots and tuple(
        slot._replace(name=qualified(slot.name)) for slot in answer.slots
    )
    return replace(answer, intent=answer.intent and qualified(answer.intent), slots=slots)


def _by_intent(pairs: Pairs) -> dict[str, Any]:
    gold, predicted = [str(row.intent) for row, _ in pairs], [str(a.intent) for _, a in pairs]
    counts = Counter(zip(gold, predicted, strict=True))
    return {
        "intents": {
            intent: {"rows": rows, "score": 100 * counts[intent, intent] / rows}
            for intent, rows in sorted(Counter(gold).items())
        },
        "confusions": confusions(gold, predicted),
    }


def _rejected(pairs: Sequence[tuple[Example, Answer]]) -> float | None:
    """Return the percentage of the answers that are marked as out of scope."""
    return mean(100.0 * (not answer.in_scope) for _, answer in pairs)
