"""Whether data is labelled for intents, for slots or for both, and which of them to learn."""

from collections.abc import Collection, Iterable, Sequence

from trainers.data.sampling import keep_rows
from trainers.data.task import Example, Target, Task
from trainers.errors import InputError


def classes_of(rows: Iterable[Example], target: Target) -> set[str]:
    """The intents that occur in the rows; for slots alone, the slot types."""
    if target == "slots":
        return {slot.name for row in rows for slot in row.slots or ()}
    return {row.intent for row in rows if row.intent is not None}


def choose_target(
    tasks: Collection[Task], wanted: Target | None, preferred: Sequence[Target] = ()
) -> tuple[Target, list[str]]:
    """What to learn, and a note for the user if that was a choice made for them.

    With nothing wanted, it is the first that the data allows of `preferred`, intents and slots.
    """
    options: Sequence[Target] = [wanted] if wanted else [*preferred, "intent", "slots"]
    lacks = {target: _lack(tasks, target) for target in options}
    possible = [target for target, lack in lacks.items() if lack is None]
    if not possible:
        raise InputError(" ".join(dict.fromkeys(filter(None, lacks.values()))))
    note = (
        "The data has intents and slots. Learning intents; for slots, add --target slots or both."
    )
    return possible[0], [note] if possible[0] == "intent" and "slots" in possible else []


def for_target(task: Task, target: Target, notes: list[str]) -> Task:
    """For slots alone, without the rows that were not annotated. For intents alone, a task in which
    nothing is marked is the same whatever its file's format."""
    rows = task.train + task.dev + task.test
    if target == "slots" and (count := sum(row.slots is None for row in rows)):
        notes.append(f"{task.name}: left out {count:,} row(s) whose slots were not annotated.")
        return keep_rows(task, lambda row: row.slots is not None)
    if target == "intent" and not any(row.slots for row in rows):
        splits = task.train, task.dev, task.test
        return Task(task.name, *(tuple(Example(*row[:2]) for row in each) for each in splits))
    return task


def _lack(tasks: Collection[Task], target: Target) -> str | None:
    """Why the tasks cannot be learned for `target`, or None if they can."""
    if target == "both" and not any(classes_of(task.train, "slots") for task in tasks):
        return _lack(tasks, "slots")
    for task in tasks:
        if not classes_of(task.train, target):
            kind = "slot" if target == "slots" else "intent"
            return f"Task {task.name!r} has no {kind} labels to train on."
        for row in task.train + task.dev + task.test if target != "slots" else ():
            if row.intent is None:
                return f"Task {task.name!r} has a row without intent labels: {row.text[:80]!r}."
    return None
