"""From a `DataSpec` to the tasks that a stream learns."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from trainers.data.benchmarks import BENCHMARKS, PUBLIC
from trainers.data.catalog import catalog
from trainers.data.demo import CREDIT, demo_tasks
from trainers.data.merging import merge_tasks
from trainers.data.orders import Order, match_tasks
from trainers.data.recipes import TOP_PARTS, source_of
from trainers.data.sampling import draw_shots, sample
from trainers.data.spec import Columns, Dataset, DataSpec
from trainers.data.splits import complete_splits, cut_by_intent, separate_splits
from trainers.data.targets import choose_target, for_target
from trainers.data.task import Task, by_intent
from trainers.errors import InputError, unknown
from trainers.options import ProtocolName


def load_dataset(
    spec: DataSpec, seed: int, *, protocol: ProtocolName = "task", strict: bool = True
) -> Dataset:
    """The tasks that `spec` describes. The seed draws the shots, and the intents of each part.

    `strict=False` is for inspecting a user's data: leaks between its splits stay in, and a task
    too small for dev and test splits is left as it is, with a note.
    """
    name = (spec.benchmark or "").lower()
    if name in PUBLIC:
        spec = spec.model_copy(update={"split_into": spec.split_into or PUBLIC[name].split_into})
        dataset = _public(name, spec)
    elif name and name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS)
    else:
        dataset = _local(spec, strict)
    tasks = list(dataset.tasks.values())
    if protocol != "task":
        if dataset.target != "intent":
            raise InputError(f"--protocol {protocol} classifies intents, and has no slots.")
        tasks, notes = merge_tasks(tasks)
        dataset.notes.extend(notes if len(tasks) > 1 else ())
    # Shots come before the cut, so that a set has the same shots whole and in parts.
    if shots := spec.shots or (PUBLIC[name].shots if name in PUBLIC else None):
        tasks = [_few_shot(task, shots, seed, dataset.notes) for task in tasks]
    if spec.split_into:
        tasks = _cut(tasks, spec.split_into, spec.tasks, seed, strict)
    named = {task.name: _limited(task, spec) for task in tasks}
    orders = _restricted(dataset.paper_orders, named, dataset.notes)
    return replace(dataset, tasks=named, paper_orders=orders)


def _public(name: str, spec: DataSpec) -> Dataset:
    from trainers.data.prepared import prepared_task  # Imports Arrow.

    benchmark = PUBLIC[name]
    labelled = "slots" if benchmark.recipe.startswith("slots") else "intent"
    if spec.target not in (None, labelled) and benchmark.recipe != "both":
        raise InputError(f"{name} is labelled for target={labelled}, not target={spec.target}.")
    tasks = {task: prepared_task(task, benchmark.recipe) for task in _chosen(benchmark.tasks, spec)}
    target, notes = choose_target(tasks.values(), spec.target)
    if tasks.keys() & TOP_PARTS:
        notes.append("TOP-S1 to TOP-S3 stand in for the DCL paper's split, which is not public.")
    credits = dict.fromkeys(catalog()[source_of(task)].credit for task in tasks)
    orders, count = benchmark.paper_orders, len(benchmark.tasks)
    return Dataset(name, target, tasks, orders, tuple(credits), notes, count)


def _local(spec: DataSpec, strict: bool) -> Dataset:
    """The user's files, or the demo."""
    found = {task.name: task for task in (_read_files(spec) if spec.paths else demo_tasks())}
    chosen = [found[name] for name in _chosen(found, spec)]
    target, notes = choose_target(chosen, spec.target)
    tasks = {
        task.name: _completed(for_target(task, target, notes), strict, notes) for task in chosen
    }
    if not spec.paths:
        return Dataset("demo", target, tasks, credits=(CREDIT,), notes=notes, task_count=len(found))
    first, *others = sorted(found)
    name = f"{first} and {len(others)} more" if others else first
    return Dataset(name, target, tasks, notes=notes, task_count=len(found))


def _read_files(spec: DataSpec) -> list[Task]:
    from trainers.data.files import read_tasks

    return read_tasks(spec.paths, Columns(**spec.model_dump(include=set(Columns.model_fields))))


def _chosen(names: Collection[str], spec: DataSpec) -> Order:
    """The tasks to read. Where a single one is to be cut, `spec.tasks` names its parts instead."""
    cut_whole = spec.split_into and len(names) == 1
    return match_tasks(spec.tasks, names) if spec.tasks and not cut_whole else tuple(names)


def _completed(given: Task, strict: bool, notes: list[str]) -> Task:
    separate = separate_splits(given)
    if leaks := _size(given) - _size(separate):
        notes.append(
            f"{given.name}: experiments leave out {leaks} row(s) whose text is in another split."
        )
    task = separate if strict else given
    try:
        whole = complete_splits(task)
    except InputError as error:
        if strict:
            raise
        notes.append(str(error))
        return task
    made = [f"{len(getattr(whole, s))} {s}" for s in ("dev", "test") if not getattr(task, s)]
    if made:
        notes.append(f"{task.name}: held out {' and '.join(made)} rows.")
    return whole


def _size(task: Task) -> int:
    return len(task.train) + len(task.dev) + len(task.test)


def _few_shot(task: Task, shots: int, seed: int, notes: list[str]) -> Task:
    groups = by_intent(task.train)
    if "" in groups:
        raise InputError(f"Shots are drawn by intent, and task {task.name!r} has no intents.")
    if short := sum(len(rows) < shots for rows in groups.values()):
        notes.append(f"{task.name}: {short} of {len(groups)} intents have under {shots} shots.")
    return draw_shots(task, shots, seed)


def _cut(tasks: list[Task], count: int, typed: Order, seed: int, strict: bool) -> list[Task]:
    if len(tasks) > 1:
        raise InputError(
            f"split_into cuts one flat data set, but there are {len(tasks)} tasks. "
            "Choose one with --set tasks=NAME."
        )
    [whole] = tasks
    if "" in by_intent(whole.train):
        raise InputError(f"split_into cuts by intent, and task {whole.name!r} has no intents.")
    parts = {part.name: part for part in cut_by_intent(whole, count, seed)}
    named = match_tasks(typed, [whole.name, *parts])
    chosen = [parts[name] for name in (named if named and whole.name not in named else parts)]
    for part in chosen:
        if strict and not (part.dev and part.test):
            raise InputError(f"{part.name} would lack dev or test rows. Cut into fewer tasks.")
    return chosen


def _limited(task: Task, spec: DataSpec) -> Task:
    dev = sample(task.dev, spec.dev_rows, "dev_rows")
    return replace(task, dev=dev, test=sample(task.test, spec.test_rows, "test_rows"))


def _restricted(
    orders: Iterable[Order], tasks: Collection[str], notes: list[str]
) -> tuple[Order, ...]:
    """The paper's orders of the chosen tasks, without repeats, which a study would count twice."""
    short = [tuple(name for name in order if name in tasks) for order in orders]
    short = [order for order in short if order]
    distinct = tuple(dict.fromkeys(short))
    if 1 < len(distinct) < len(short):
        notes.append(f"The paper's orders of these tasks are renumbered: {len(distinct)} differ.")
    return distinct
