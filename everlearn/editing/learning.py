"""Creating a model folder, and teaching it more rows."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, get_args

from everlearn.editing import checking
from everlearn.editing.changes import Outcome, compare, listed
from everlearn.editing.opening import LearnOptions, create, reopen
from everlearn.editing.scoring import labelled
from everlearn.editing.sources import Data, held_out_rows, training_rows
from everlearn.editing.teaching import Watch, teach, unwatched
from trainers.data.annotations import corrected, distinct, kinds_of
from trainers.data.files.text import NOT_TEXT
from trainers.data.spec import Columns
from trainers.data.splits import by_text, text_key
from trainers.data.targets import choose_target, for_target
from trainers.data.task import Example, Rows, Target, Task
from trainers.errors import InputError, unknown
from trainers.methods.abilities import Editable
from trainers.models.languages import check_readable
from trainers.store.folder import Folder
from trainers.store.manifest import Location, Manifest
from trainers.store.model import Model
from trainers.store.state import State

FEW_ROWS = 20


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
    watch: Watch = unwatched,
) -> Outcome:
    """Create a model, or teach it more. Each file is a task, unless `task` names one for all.

    `settings` are the method's, and the names of columns. With `check`, the model is replaced only
    if it does no worse on those rows; otherwise `CheckFailed` is raised.
    """
    given = dict(settings or {})
    columns = Columns.parse({key: given.pop(key) for key in Columns.model_fields if key in given})
    chosen_target: Any = given.pop("target", None) if target is None else target
    if chosen_target not in (None, *get_args(Target)):
        raise unknown("target", str(chosen_target), get_args(Target))
    options = LearnOptions(method, chosen_target, preset, seed, given, device, precision)
    (tasks, notes), folder = training_rows(data, columns, task), Folder(model_dir)
    held = None if check is None else held_out_rows(check, columns)
    for each in tasks:
        check_name(each.name)
    with folder.writing(lambda: watch("", "waiting", 0, 0)):
        before = folder.manifest() if folder.has_model else None
        model, again = (
            reopen(folder, tasks, options, notes) if before else (create(tasks, options, notes), [])
        )
        if model.method.learns_at_end:
            raise InputError(f"{model.method.name} learns all tasks at once: use `everlearn run`.")
        held = held and labelled(held, model.target)
        tasks = _as_named(tasks, before or model.manifest)
        lessons, counts = _plan(model, tasks, again, notes)
        backbone, is_chosen = model.method.context.backbone, model.manifest.chosen or ()
        for each in *again, *tasks:
            notes += check_readable(backbone, each.name, each.train, "backbone" in is_chosen)
        for place, (name, rows) in enumerate(lessons.items(), 1):
            notes += teach(model, name, rows, watch, final=place == len(lessons))
            notes += _cautions(model, name, rows)
        notes += _contested(model.method.kept_rows() | lessons, lessons)
        outcome = compare(folder.path, before, model.manifest, counts, notes)
        if held:
            old = Model.load(folder.path, device=device, method=method) if before else None
            outcome.check = checking.check(
                old, _as_it_will_load(model, options), held, lessons.values(), outcome.notes
            )
            if not outcome.check.passed:
                raise CheckFailed(outcome)
        if lessons:
            commit(folder, model)
    return outcome


def _as_it_will_load(model: Model, options: LearnOptions) -> Model:
    """In float32, whatever it was trained in."""
    backbone = model.method.context.backbone
    loaded = Model(model.manifest.model_copy(deep=True), backbone, options.device, options.method)
    loaded.method.restore(_through_json(model.method.state()))
    return loaded


def _through_json(state: State) -> State:
    return State(state.tensors, json.loads(json.dumps(state.data)))


def check_name(name: str) -> None:
    """Names of files, and arguments, can hold bytes that the manifest would not keep."""
    if NOT_TEXT.search(name):
        raise InputError(f"The name {name!r} is not UTF-8 text. Choose another.")


def _as_named(tasks: list[Task], manifest: Manifest) -> list[Task]:
    """The tasks under the model's names for them, which may be in another letter case."""
    rows: dict[str, Rows] = defaultdict(tuple)
    first: dict[str, str] = {}
    for each in tasks:
        name = manifest.task_named(each.name) or first.setdefault(each.name.casefold(), each.name)
        rows[name] += each.train
    return [Task(*item) for item in rows.items()]


def _plan(
    model: Model, tasks: list[Task], again: list[Task], notes: list[str]
) -> tuple[dict[str, Rows], dict[str, tuple[int, int]]]:
    """The rows to teach each task that changes, and how many it gains and has relabelled."""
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
    lessons = {each.name: each.train for each in again}
    known = model.method.kept_rows() | lessons
    counts = dict.fromkeys(lessons, (0, 0))
    for each in tasks:
        old = known.get(each.name, ())
        _check_labels(each, model.target, is_new=not old)
        kept, relabelled = corrected(old, distinct(each.train, model.target))
        rows = distinct(kept + each.train, model.target)
        counts[each.name] = (len(rows) - len(old), relabelled)
        if any(counts[each.name]) or rows != distinct(old, model.target):
            lessons[each.name] = rows
    return lessons, counts


def _check_labels(task: Task, target: Target, is_new: bool) -> None:
    """A task that the model has may gain rows of either half. A new one needs its first."""
    if target == "intent" or is_new or not task.train:
        choose_target([task], kinds_of(target)[0])


def _cautions(model: Model, task: str, rows: Rows) -> list[str]:
    notes = []
    if len(rows) < FEW_ROWS:
        notes.append(f"{task} has few rows ({len(rows)}), so its out-of-scope threshold is rough.")
    if model.target != "slots":
        rows = tuple(row for row in rows if row.intent is not None)
        groups = [group for group in by_text(rows).values() if len({r.intent for r in group}) > 1]
        if groups:
            example = groups[0][0].text[:60]
            notes.append(f"{task} has {len(groups)} text(s) with two intents, such as {example!r}.")
    return notes


def _contested(tasks: Mapping[str, Rows], taught: Collection[str]) -> list[str]:
    """Texts that a task just taught shares with another task, under another intent."""
    uses: dict[str, dict[str, Example]] = defaultdict(dict)
    for task, rows in tasks.items():
        for row in (row for row in rows if row.intent is not None):
            uses[text_key(row.text)][task] = row
    contested = [
        found
        for found in uses.values()
        if len({row.intent for row in found.values()}) > 1 and not found.keys().isdisjoint(taught)
    ]
    if not contested:
        return []
    text = next(iter(contested[0].values())).text[:60]
    meanings = listed([f"{row.intent} in {task}" for task, row in contested[0].items()])
    return [
        f"{len(contested)} text(s) have another intent in each task, such as {text!r}: "
        f"{meanings}. Without --task, such an utterance may go to either."
    ]


def commit(folder: Folder, model: Model) -> None:
    state, model.manifest.precision = model.method.state(), model.precision
    if model.manifest.plugin:  # a model that would not load must not replace one that does
        model.reset()
        model.method.restore(_through_json(state))
    folder.commit(model.manifest, state, model.method.context.backbone)
