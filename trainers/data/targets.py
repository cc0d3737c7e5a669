"""Whether data is labelled for intents or for slots, and which of them to learn."""

from collections.abc import Collection, Iterable

from trainers.data.task import Example, Target, Task
from trainers.errors import InputError

_TARGETS: tuple[Target, ...] = ("intent", "slots")


def classes_of(rows: Iterable[Example], target: Target) -> set[str]:
    """The intents, or the slot types, that occur in the rows."""
    if target == "slots":
        return {slot.name for row in rows for slot in row.slots or ()}
    return {row.intent for row in rows if row.intent is not None}


def choose_target(tasks: Collection[Task], wanted: Target | None) -> tuple[Target, list[str]]:
    """What to learn, and a note for the user if that was a choice made for them."""
    lacks = {target: _lack(tasks, target) for target in ([wanted] if wanted else _TARGETS)}
    possible = [target for target, lack in lacks.items() if lack is None]
    if not possible:
        raise InputError(" ".join(filter(None, lacks.values())))
    note = "The data has intents and slots. Learning intents; for slots, add --set target=slots."
    return possible[0], [note] if len(possible) > 1 else []


def _lack(tasks: Iterable[Task], target: Target) -> str | None:
    """Why the tasks cannot be learned for `target`, or None if they can."""
    kind = "intent" if target == "intent" else "slot"
    for task in tasks:
        if not classes_of(task.train, target):
            return f"Task {task.name!r} has no {kind} labels to train on."
        for row in task.train + task.dev + task.test:
            if getattr(row, target) is None:
                return f"Task {task.name!r} has a row without {kind} labels: {row.text[:80]!r}."
    return None
