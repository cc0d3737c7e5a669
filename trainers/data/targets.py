"""Choosing the target, which is what a model learns to predict: intent, slots or both."""

from collections.abc import Collection, Iterable, Sequence

from trainers.data.sampling import keep_rows
from trainers.data.task import Example, Target, Task
from trainers.errors import InputError


def classes_of(rows: Iterable[Example], target: Target) -> set[str]:
    """Return the slot types in the rows if the target is `slots`, and otherwise the intents."""
    if target == "slots":
        return {slot.name for row in rows for slot in row.slots or ()}
    return {row.intent for row in rows if row.intent is not None}


def choose_target(
    tasks: Collection[Task], wanted: Target | None, preferred: Sequence[Target] = ()
) -> tuple[Target, list[str]]:
    """Check that the tasks are labelled for `wanted`, or choose a target if it is None.

    The choice is the first of `preferred`, intent and slots that the data has labels for. Return
    the target, and a note for the user if the choice leaves slot labels unused.
    """
    options: Sequence[Target] = [wanted] if wanted else [*preferred, "intent", "slots"]
    problems = {target: _missing_labels(tasks, target) for target in options}
    possible = [target for target, problem in problems.items() if problem is None]
    if not possible:
        raise InputError(" ".join(dict.fromkeys(filter(None, problems.values()))))
    note = (
        "The data has intents and slots. Learning intents; for slots, add --target slots or both."
    )
    return possible[0], [note] if possible[0] == "intent" and "slots" in possible else []


def for_target(task: Task, target: Target, notes: list[str]) -> Task:
    """Prepare a task's rows for the target, adding a note to `notes` if any are dropped.

    For `slots`, rows that were not annotated for slots are dropped. For `intent`, a task without
    any slot gets `slots=None` in every row, so that it is the same whichever file format it came
    from.
    """
    rows = task.all_rows
    if target == "slots" and (count := sum(row.slots is None for row in rows)):
        notes.append(f"{task.name}: left out {count:,} row(s) whose slots were not annotated.")
        return keep_rows(task, lambda row: row.slots is not None)
    if target == "intent" and not any(row.slots for row in rows):
        return task.map_rows(lambda row: row._replace(slots=None))
    return task


def _missing_labels(tasks: Collection[Task], target: Target) -> str | None:
    """Return a message saying which labels the tasks lack for `target`, if any."""
    if target == "both" and not any(classes_of(task.train, "slots") for task in tasks):
        return _missing_labels(tasks, "slots")
    for task in tasks:
        if not classes_of(task.train, target):
            kind = "slot" if target == "slots" else "intent"
            return f"Task {task.name!r} has no {kind} labels to train on."
        for row in task.all_rows if target != "slots" else ():
            if row.intent is None:
                return f"Task {task.name!r} has a row without intent labels: {row.text[:80]!r}."
    return None
