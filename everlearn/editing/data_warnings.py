"""Warnings about the rows that `learn` is given: too few of them, or conflicting labels."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from everlearn.editing.changes import short_list
from trainers.data.splits import by_text, text_key
from trainers.data.task import Example, Rows, Target

FEW_ROWS = 20


def task_warnings(task: str, rows: Rows, target: Target) -> list[str]:
    """Warn if a task has few rows, or has texts with more than one intent."""
    notes = []
    if len(rows) < FEW_ROWS:
        notes.append(f"{task} has few rows ({len(rows)}), so its out-of-scope threshold is rough.")
    if target != "slots":
        rows = tuple(row for row in rows if row.intent is not None)
        groups = [group for group in by_text(rows).values() if len({r.intent for r in group}) > 1]
        if groups:
            example = groups[0][0].text[:60]
            notes.append(f"{task} has {len(groups)} text(s) with two intents, such as {example!r}.")
    return notes


def conflict_warnings(tasks: Mapping[str, Rows], taught: Collection[str]) -> list[str]:
    """Warn of texts that have one intent in a task just `taught`, and another in another task."""
    uses: dict[str, dict[str, Example]] = defaultdict(dict)
    for task, rows in tasks.items():
        for row in (row for row in rows if row.intent is not None):
            uses[text_key(row.text)][task] = row
    conflicts = [
        found
        for found in uses.values()
        if len({row.intent for row in found.values()}) > 1 and not found.keys().isdisjoint(taught)
    ]
    if not conflicts:
        return []
    text = next(iter(conflicts[0].values())).text[:60]
    meanings = short_list([f"{row.intent} in {task}" for task, row in conflicts[0].items()])
    return [
        f"{len(conflicts)} text(s) have another intent in each task, such as {text!r}: "
        f"{meanings}. Without --task, such an utterance may go to either."
    ]
