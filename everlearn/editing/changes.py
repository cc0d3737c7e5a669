"""Describes what a command changed in a model."""

from collections import defaultdict
from dataclasses import dataclass, field

from everlearn.editing.checking import Check
from trainers.methods.encoder.modular.label_names import spell
from trainers.store.manifest import Manifest, TaskInfo

MAX_LISTED = 8


@dataclass
class Change:
    """What a command changed in one task."""

    task: str
    status: str
    """`new`, `updated`, `unchanged` or `removed`."""
    examples: int = 0
    """The number of rows gained, which is negative if rows were removed."""
    relabelled: int = 0
    """The number of old texts that were given another label."""
    added: list[str] = field(default_factory=list)
    """The intents and slot types that are new."""
    removed: list[str] = field(default_factory=list)
    labels: int = 0
    """The number of intents that the task has now, or of slot types in a model of slots alone."""
    threshold: float | None = None
    slot_types: int = 0
    """The number of slot types that the task has now, in a model of both intents and slots."""


@dataclass
class Outcome:
    """The result of `learn`, `rename`, `remove` or `export`."""

    model: str
    """The path of the model folder."""
    method: str
    target: str
    backbone: str
    changes: list[Change]
    notes: list[str]
    """Warnings for the user."""
    check: Check | None = None
    """The comparison of the old and the new model, if `--check` asked for one."""


def compare(
    path: object,
    before: Manifest | None,
    after: Manifest,
    counts: dict[str, tuple[int, int]],
    notes: list[str],
) -> Outcome:
    """Build a command's outcome from the manifests before and after it.

    `counts` gives, for each task that the command touched, the numbers of rows gained and
    relabelled.
    """
    changes = []
    for task, (examples, relabelled) in counts.items():
        old, new = before.tasks.get(task) if before else None, after.tasks.get(task)
        if old is None:
            status = "new"
        elif new is None:
            status = "removed"
        else:
            status = "updated" if old != new or examples or relabelled else "unchanged"
        changes.append(
            Change(
                task,
                status,
                examples,
                relabelled,
                added=_labels_only_in(new, old),
                removed=_labels_only_in(old, new),
                labels=len(new.labels) if new else 0,
                threshold=new.threshold if new else None,
                slot_types=len(new.slot_types) if new else 0,
            )
        )
    notes = notes + _overlap_warnings(after, changes)
    backbone = after.settings["backbone"]
    return Outcome(str(path), after.method, after.target, backbone, changes, notes)


def _labels_only_in(task: TaskInfo | None, other: TaskInfo | None) -> list[str]:
    """Return the intents and slot types that `task` has and `other` lacks."""
    return [
        label
        for kind in ("labels", "slot_types")
        for label in sorted(set(getattr(task, kind, ())) - set(getattr(other, kind, ())))
    ]


def short_list(names: list[str]) -> str:
    """Join the first few names with commas, and say how many more there are."""
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more


def _overlap_warnings(manifest: Manifest, changes: list[Change]) -> list[str]:
    """Warn of new labels that another task also has, or that their task has in another spelling."""
    labels_by_spelling = defaultdict(list)
    for task, learned in manifest.tasks.items():
        for label in learned.labels:
            labels_by_spelling[spell(label) or label].append((task, label))
    shared: dict[frozenset[str], list[str]] = defaultdict(list)
    for change in changes:
        own = manifest.tasks[change.task].labels if change.added else []
        for label in (label for label in change.added if label in own):
            for task, other in labels_by_spelling[spell(label) or label]:
                if (task, other) != (change.task, label):
                    shared[frozenset((task, change.task))] += [other, label]
    notes = []
    for tasks, labels in shared.items():
        names = short_list(list(dict.fromkeys(labels)))
        first, *second = (task for task in manifest.tasks if task in tasks)
        if second:
            notes.append(
                f"The labels of {second[0]} overlap those of {first}: {names}. Without --task, "
                f"such an utterance may go to either. To add to a task, use --task {first}."
            )
        else:
            notes.append(f"{first} has labels that differ only in spelling: {names}.")
    return notes
