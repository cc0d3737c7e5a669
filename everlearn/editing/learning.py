"""`learn`, which creates a model folder or trains its model on more rows."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, get_args

from everlearn.editing import checking
from everlearn.editing.changes import Outcome, compare
from everlearn.editing.data_warnings import conflict_warnings, task_warnings
from everlearn.editing.opening import LearnOptions, create, reopen
from everlearn.editing.scoring import scorable_rows
from everlearn.editing.sources import Data, held_out_rows, training_rows
from everlearn.editing.teaching import Watch, ignore_progress, teach
from trainers.data.annotations import deduplicate, drop_contradicted_labels, kinds_of
from trainers.data.files.text import NOT_TEXT
from trainers.data.spec import Columns
from trainers.data.targets import choose_target, for_target
from trainers.data.task import Rows, Target, Task
from trainers.errors import InputError, unknown
from trainers.methods.abilities import Editable
from trainers.models.languages import check_readable
from trainers.store.folder import Folder
from trainers.store.manifest import Location, Manifest
from trainers.store.model import Model
from trainers.store.state import State


class CheckFailed(Exception):
    """The new model did worse on the rows of `check`, so the old one was kept."""

    def __init__(self, outcome: Outcome) -> None:
        assert outcome.check
        scores = f"{outcome.check.new:.1f}, and the old one {outcome.check.old:.1f}"
        super().__init__(f"The new model scores {scores}. The old one is kept.")
        self.outcome = outcome


def learn(
    model_dir: Location,
    data: Data,
    task: str | None = None,
    *,
    method: str | None = None,
    target: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    check: Data | None = None,
    device: str = "cpu",
    precision: str = "auto",
    watch: Watch = ignore_progress,
) -> Outcome:
    """Create a model, or teach it more. Each file is a task, unless `task` names one for all.

    `settings` holds the method's settings and the names of the files' columns. With `check`, the
    model is replaced only if it does no worse on those rows; otherwise `CheckFailed` is raised.
    `watch` is called with the progress of training.
    """
    given = dict(settings or {})
    columns = Columns.parse({key: given.pop(key) for key in Columns.model_fields if key in given})
    chosen_target: Any = given.pop("target", None) if target is None else target
    if chosen_target not in (None, *get_args(Target)):
        raise unknown("target", str(chosen_target), get_args(Target))
    options = LearnOptions(method, chosen_target, preset, seed, given, device, precision)
    tasks, notes = training_rows(data, columns, task)
    folder = Folder(model_dir)
    held_out = None if check is None else held_out_rows(check, columns)
    for each in tasks:
        check_name(each.name)
    with folder.writing(lambda: watch("", "waiting", 0, 0)):
        before = folder.manifest() if folder.has_model else None
        if before:
            model, retrain = reopen(folder, tasks, options, notes)
        else:
            model, retrain = create(tasks, options, notes), []
        if model.method.learns_at_end:
            raise InputError(f"{model.method.name} learns all tasks at once: use `everlearn run`.")
        held_out = held_out and scorable_rows(held_out, model.target)
        tasks = _match_task_names(tasks, before or model.manifest)
        lessons, counts = _plan_lessons(model, tasks, retrain, notes)
        backbone, is_chosen = model.method.context.backbone, model.manifest.chosen or ()
        for each in *retrain, *tasks:
            notes += check_readable(backbone, each.name, each.train, "backbone" in is_chosen)
        for number, (name, rows) in enumerate(lessons.items(), 1):
            notes += teach(model, name, rows, watch, final=number == len(lessons))
            notes += task_warnings(name, rows, model.target)
        notes += conflict_warnings(model.method.kept_rows() | lessons, lessons)
        outcome = compare(folder.path, before, model.manifest, counts, notes)
        if held_out:
            old = Model.load(folder.path, device=device, method=method) if before else None
            outcome.check = checking.check(
                old, _as_loaded(model, options), held_out, lessons.values(), outcome.notes
            )
            if not outcome.check.passed:
                raise CheckFailed(outcome)
        if lessons:
            commit(folder, model)
    return outcome


def _as_loaded(model: Model, options: LearnOptions) -> Model:
    """Return a copy of the model as it will be loaded: from its saved state, and in float32."""
    backbone = model.method.context.backbone
    loaded = Model(model.manifest.model_copy(deep=True), backbone, options.device, options.method)
    loaded.method.restore(_through_json(model.method.state()))
    return loaded


def _through_json(state: State) -> State:
    """Return the state as it would be after saving and loading, with lists in place of tuples."""
    return State(state.tensors, json.loads(json.dumps(state.data)))


def check_name(name: str) -> None:
    """Refuse a name that is not valid UTF-8, as a file name or an argument can be."""
    if NOT_TEXT.search(name):
        raise InputError(f"The name {name!r} is not UTF-8 text. Choose another.")


def _match_task_names(tasks: list[Task], manifest: Manifest) -> list[Task]:
    """Give tasks the letter case that the model knows them by, and merge those of one name."""
    rows: dict[str, Rows] = defaultdict(tuple)
    first: dict[str, str] = {}
    for each in tasks:
        name = manifest.task_named(each.name) or first.setdefault(each.name.casefold(), each.name)
        rows[name] += each.train
    return [Task(*item) for item in rows.items()]


def _plan_lessons(
    model: Model, tasks: list[Task], retrain: list[Task], notes: list[str]
) -> tuple[dict[str, Rows], dict[str, tuple[int, int]]]:
    """Decide what to train. `retrain` holds the old tasks that must be trained again.

    Returns the rows to teach each task that changes, and each task's numbers of rows gained and
    relabelled.
    """
    if (
        model.manifest.tasks
        and model.target == "intent"
        and any(r.slots for t in tasks for r in t.train)
    ):
        notes.append("This model learns intents alone, so the slots are left out.")
    tasks = [for_target(each, model.target, notes) for each in tasks]
    if not isinstance(model.method, Editable):
        choose_target(tasks, model.target)
        return {t.name: t.train for t in tasks}, {t.name: (len(t.train), 0) for t in tasks}
    lessons = {each.name: each.train for each in retrain}
    known = model.method.kept_rows() | lessons
    counts = dict.fromkeys(lessons, (0, 0))
    for each in tasks:
        old = known.get(each.name, ())
        _check_labels(each, model.target, is_new=not old)
        kept, relabelled = drop_contradicted_labels(old, deduplicate(each.train, model.target))
        rows = deduplicate(kept + each.train, model.target)
        counts[each.name] = (len(rows) - len(old), relabelled)
        if any(counts[each.name]) or rows != deduplicate(old, model.target):
            lessons[each.name] = rows
    return lessons, counts


def _check_labels(task: Task, target: Target, is_new: bool) -> None:
    """Raise `InputError` if the task's rows lack the labels that the target needs.

    In a model of both intents and slots, a new task needs intents, but an existing task may be
    given rows that have only slots.
    """
    if target == "intent" or is_new or not task.train:
        choose_target([task], kinds_of(target)[0])


def commit(folder: Folder, model: Model) -> None:
    """Save the model into the folder. The caller must be inside `folder.writing()`."""
    state, model.manifest.precision = model.method.state(), model.precision
    if model.manifest.plugin:  # check that a user's method can restore its own state
        model.reset()
        model.method.restore(_through_json(state))
    folder.commit(model.manifest, state, model.method.context.backbone)
