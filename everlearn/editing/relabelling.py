"""Renaming and removing a model's intents, slot types and tasks."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from everlearn.editing.changes import Outcome, compare
from everlearn.editing.learning import check_name, commit
from everlearn.editing.opening import LearnOptions, load_for_editing
from everlearn.editing.teaching import ignore_progress, teach
from trainers.data.annotations import KINDS, kinds_of, renamed
from trainers.data.targets import classes_of
from trainers.data.task import Kind
from trainers.errors import InputError, unknown
from trainers.methods.abilities import Editable
from trainers.methods.registry import find_method
from trainers.store.folder import Folder
from trainers.store.manifest import Location, Manifest
from trainers.store.model import Model

NOUNS: dict[Kind, str] = {"intent": "intent", "slots": "slot type"}


def rename(
    model_dir: Location, old: str, new: str, task: str | None = None, *, target: str | None = None
) -> Outcome:
    """Rename an intent or a slot type, or merge it into another one if `new` already exists.

    Renaming changes no other prediction, while merging trains the task again. `target` says which
    is meant if an intent and a slot type are both named `old`.
    """
    if not (new := new.strip()):
        raise InputError("A name cannot be empty.")
    check_name(new)
    with _editing(model_dir) as (folder, model, method):
        before, (task, kind) = folder.manifest(), _find_label(model.manifest, old, task, target)
        labels, learned = model.manifest.labels(task, kind), model.manifest.tasks[task]
        if new != old and new in labels:
            teach(model, task, renamed(method.kept_rows()[task], {old: new}, kind), ignore_progress)
        else:
            method.rename(task, {old: new}, kind)
            labels[:] = sorted({*labels} - {old} | {new})
            if kind == "intent" and old in learned.exponents:
                learned.exponents[new] = learned.exponents.pop(old)
    return compare(folder.path, before, model.manifest, {task: (0, 0)}, [])


def remove(
    model_dir: Location,
    intents: str | Collection[str] | None = None,
    task: str | None = None,
    *,
    target: str | None = None,
) -> Outcome:
    """Remove intents with their rows, or slot types with their annotations, or a whole task.

    The affected tasks are trained again, so nothing that was derived from those labels remains.
    """
    names = [intents] if isinstance(intents, str) else list(() if intents is None else intents)
    if not names and (task is None or intents is not None):
        raise InputError("Name the intents to remove, or a whole task with --task.")
    with _editing(model_dir) as (folder, model, method):
        before, old = folder.manifest(), method.kept_rows()
        kept = old | ({} if names else {before.require_task(str(task)): ()})
        for name in names:
            owner, kind = _find_label(before, name, task, target)
            kept[owner] = renamed(kept[owner], {name: None}, kind)
        kept = {t: rows if classes_of(rows, model.target) else () for t, rows in kept.items()}
        if not any(kept.values()):
            raise InputError("That would leave the model empty. Delete its folder instead.")
        counts = {t: (len(kept[t]) - len(old[t]), 0) for t in sorted(old) if kept[t] != old[t]}
        changed = list(counts)
        if before.protocol != "task":  # each task's training also used the other tasks' rows
            model.reset()
            changed = [name for name in old if kept[name]]
        for name in changed:
            if kept[name]:
                teach(model, name, kept[name], ignore_progress)
            else:
                method.forget(name)
        model.manifest.tasks = {t: each for t, each in model.manifest.tasks.items() if kept[t]}
    return compare(folder.path, before, model.manifest, counts, [])


@contextmanager
def _editing(model_dir: Location) -> Iterator[tuple[Folder, Model, Editable]]:
    """Lock a folder and load its model, and save the model if the block raises no error."""
    folder = Folder(model_dir)
    name = folder.manifest().method
    if ":" in name or not issubclass(find_method(name), Editable):
        raise InputError(f"Only a modular model can rename and remove labels. This one is {name}.")
    with folder.writing():
        model = load_for_editing(folder, LearnOptions())
        assert isinstance(model.method, Editable)
        yield folder, model, model.method
        model.manifest.stream = None
        commit(folder, model)


def _find_label(
    manifest: Manifest, label: str, task: str | None, target: str | None
) -> tuple[str, Kind]:
    """Return the task that has the label, and whether it is an intent or a slot type."""
    if target not in (None, *KINDS):
        raise unknown("target", str(target), KINDS)
    tasks = list(manifest.tasks) if task is None else [manifest.require_task(task)]
    kinds = [kind for kind in KINDS if kind == target] or kinds_of(manifest.target)
    candidates = [(name, kind) for name in tasks for kind in kinds]
    owners = [candidate for candidate in candidates if label in manifest.labels(*candidate)]
    if not owners:
        known = (name for candidate in candidates for name in manifest.labels(*candidate))
        raise unknown(" or ".join(NOUNS[kind] for kind in kinds), label, known)
    if len(names := list(dict.fromkeys(name for name, _ in owners))) > 1:
        raise InputError(f"{label!r} is in {' and '.join(names)}. Choose one with --task.")
    if len(owners) > 1:
        raise InputError(f"{label!r} is an intent and a slot type. Choose one with --target.")
    return owners[0]
