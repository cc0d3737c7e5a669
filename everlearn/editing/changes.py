"""What a command changed in a model, for its user to read."""

from collections import defaultdict
from dataclasses import dataclass, field

from everlearn.editing.checking import Check
from trainers.methods.encoder.modular.label_names import spell
from trainers.store.manifest import Learned, Manifest

LISTED = 8


@dataclass
class Change:
    task: str
    status: str
    """`new`, `updated`, `unchanged` or `removed`."""
    examples: int = 0
    """Rows gained, or lost if negative."""
    relabelled: int = 0
    """Old texts that were given another intent."""
    added: list[str] = field(default_factory=list)
    """Intents, or slot types."""
    removed: list[str] = field(default_factory=list)
    labels: int = 0
    """How many the task has now."""
    threshold: float | None = None
    slot_types: int = 0
    """In a model of both, how many the task has now. `added` and `removed` list them too."""


@dataclass
class Outcome:
    model: str
    method: str
    target: str
    backbone: str
    changes: list[Change]
    notes: list[str]
    check: Check | None = None


def compare(
    path: object,
    before: Manifest | None,
    after: Manifest,
    counts: dict[str, tuple[int, int]],
    notes: list[str],
) -> Outcome:
    """`counts` has the examples gained and relabelled in each task that was touched."""
    changes = []
    for task, (examples, relabelled) in counts.items():
        old, new = before.tasks.get(task) if before else None, after.tasks.get(task)
        status = "unchanged" if old == new and not (examples or relabelled) else "updated"
        status = "new" if old is None else "removed" if new is None else status
        added, removed, least = (
            _lacking(new, old),
            _lacking(old, new),
            new.threshold if new else None,
        )
        labels, types = (len(new.labels), len(new.slot_types)) if new else (0, 0)
        changes.append(
            Change(task, status, examples, relabelled, added, removed, labels, least, types)
        )
    notes = notes + _overlaps(after, changes)
    backbone = after.settings["backbone"]
    return Outcome(str(path), after.method, after.target, backbone, changes, notes)


def _lacking(task: Learned | None, other: Learned | None) -> list[str]:
    """The task's intents and slot types that the other lacks."""
    return [
        label
        for kind in ("labels", "slot_types")
        for label in sorted(set(getattr(task, kind, ())) - set(getattr(other, kind, ())))
    ]


def listed(names: list[str]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more


def _overlaps(manifest: Manifest, changes: list[Change]) -> list[str]:
    """New labels that another task has too, or that their own has in another spelling."""
    uses = defaultdict(list)
    for task, learned in manifest.tasks.items():
        for label in learned.labels:
            uses[spell(label) or label].append((task, label))
    shared: dict[frozenset[str], list[str]] = defaultdict(list)
    for change in changes:
        own = manifest.tasks[change.task].labels if change.added else []
        for label in (label for label in change.added if label in own):
            for task, other in uses[spell(label) or label]:
                if (task, other) != (change.task, label):
                    shared[frozenset((task, change.task))] += [other, label]
    notes = []
    for tasks, labels in shared.items():
        names = listed(list(dict.fromkeys(labels)))
        first, *second = (task for task in manifest.tasks if task in tasks)
        if second:
            notes.append(
                f"The labels of {second[0]} overlap those of {first}: {names}. Without --task, "
                f"such an utterance may go to either. To add to a task, use --task {first}."
            )
        else:
            notes.append(f"{first} has labels that differ only in spelling: {names}.")
    return notes
