"""Loading the tasks that a `DataSpec` describes."""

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
from trainers.data.splits import complete_splits, separate_splits, split_by_intent
from trainers.data.targets import choose_target, for_target
from trainers.data.task import Task, by_intent
from trainers.errors import InputError, unknown
from trainers.options import ProtocolName


def load_dataset(
    spec: DataSpec, seed: int, *, protocol: ProtocolName = "task", strict: bool = True
) -> Dataset:
    """Load the tasks that `spec` describes, each with train, dev and test splits.

    The seed draws the few-shot rows, and the intents that `split_into` gives to each task.

    `strict=False` is for inspecting a user's data. Texts that two splits share are then kept, and a
    task that is too small for dev and test splits gets a note instead of an error.
    """
    name = (spec.benchmark or "").lower()
    if name in PUBLIC:
        spec = spec.model_copy(update={"split_into": spec.split_into or PUBLIC[name].split_into})
        dataset = _load_public(name, spec)
    elif name and name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS)
    else:
        dataset = _load_local(spec, strict)
    tasks = list(dataset.tasks.values())
    if protocol != "task":
        if dataset.target != "intent":
            raise InputError(f"--protocol {protocol} classifies intents, and has no slots.")
        tasks, notes = merge_tasks(tasks)
        dataset.notes.extend(notes if len(tasks) > 1 else ())
    # Shots are drawn first, so that `split_into` does not change which rows are drawn.
    if shots := spec.shots or (PUBLIC[name].shots if name in PUBLIC else None):
        tasks = [_few_shot(task, shots, seed, dataset.notes) for task in tasks]
    if spec.split_into:
        tasks = _split_into_tasks(tasks, spec.split_into, spec.tasks, seed, strict)
    named = {task.name: _subsample_scored_rows(task, spec) for task in tasks}
    orders = _restrict_orders(dataset.paper_orders, named, dataset.notes)
    return replace(dataset, tasks=named, paper_orders=orders)


def _load_public(name: str, spec: DataSpec) -> Dataset:
    """Load a benchmark that is built from public data sets."""
    from trainers.data.prepared import prepared_task  # Deferred, since PyArrow loads slowly.

    benchmark = PUBLIC[name]
    labelled = "slots" if benchmark.recipe.startswith("slots") else "intent"
    if spec.target not in (None, labelled) and benchmark.recipe != "both":
        raise InputError(f"{name} is labelled for target={labelled}, not target={spec.target}.")
    tasks = {
        task: prepared_task(task, benchmark.recipe) for task in _chosen_names(benchmark.tasks, spec)
    }
    target, notes = choose_target(tasks.values(), spec.target)
    if tasks.keys() & TOP_PARTS:
        notes.append("TOP-S1 to TOP-S3 stand in for the DCL paper's split, which is not public.")
    credits = dict.fromkeys(catalog()[source_of(task)].credit for task in tasks)
    orders, count = benchmark.paper_orders, len(benchmark.tasks)
    return Dataset(name, target, tasks, orders, tuple(credits), notes, count)


def _load_local(spec: DataSpec, strict: bool) -> Dataset:
    """Load the user's files, or the demo if no files are given."""
    found = {task.name: task for task in (_read_files(spec) if spec.paths else demo_tasks())}
    chosen = [found[name] for name in _chosen_names(found, spec)]
    target, notes = choose_target(chosen, spec.target)
    tasks = {
        task.name: _with_all_splits(for_target(task, target, notes), strict, notes)
        for task in chosen
    }
    if not spec.paths:
        return Dataset("demo", target, tasks, credits=(CREDIT,), notes=notes, task_count=len(found))
    first, *others = sorted(found)
    name = f"{first} and {len(others)} more" if others else first
    return Dataset(name, target, tasks, notes=notes, task_count=len(found))


def _read_files(spec: DataSpec) -> list[Task]:
    from trainers.data.files import read_tasks

    return read_tasks(spec.paths, Columns(**spec.model_dump(include=set(Columns.model_fields))))


def _chosen_names(names: Collection[str], spec: DataSpec) -> Order:
    """Return the names of the tasks to read.

    If a single task is to be divided by `split_into`, `spec.tasks` selects among its parts later.
    """
    names_are_parts = spec.split_into and len(names) == 1
    return match_tasks(spec.tasks, names) if spec.tasks and not names_are_parts else tuple(names)


def _with_all_splits(given: Task, strict: bool, notes: list[str]) -> Task:
    """Remove leaks between the splits, and hold out a dev or test split if it is missing."""
    separate = separate_splits(given)
    if leaks := len(given.all_rows) - len(separate.all_rows):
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
    missing = [split for split in ("dev", "test") if not getattr(task, split)]
    if made := [f"{len(getattr(whole, split))} {split}" for split in missing]:
        notes.append(f"{task.name}: held out {' and '.join(made)} rows.")
    return whole


def _few_shot(task: Task, shots: int, seed: int, notes: list[str]) -> Task:
    """Draw `shots` training rows for each intent, and note the intents that have fewer."""
    groups = by_intent(task.train)
    if "" in groups:
        raise InputError(f"Shots are drawn by intent, and task {task.name!r} has no intents.")
    if short := sum(len(rows) < shots for rows in groups.values()):
        notes.append(f"{task.name}: {short} of {len(groups)} intents have under {shots} shots.")
    return draw_shots(task, shots, seed)


def _split_into_tasks(
    tasks: list[Task], count: int, requested: Order, seed: int, strict: bool
) -> list[Task]:
    """Divide the only task into `count` tasks by intent, and return the requested ones."""
    if len(tasks) > 1:
        raise InputError(
            f"split_into cuts one flat data set, but there are {len(tasks)} tasks. "
            "Choose one with --set tasks=NAME."
        )
    [whole] = tasks
    if "" in by_intent(whole.train):
        raise InputError(f"split_into cuts by intent, and task {whole.name!r} has no intents.")
    parts = {part.name: part for part in split_by_intent(whole, count, seed)}
    named = match_tasks(requested, [whole.name, *parts])
    chosen = [parts[name] for name in (named if named and whole.name not in named else parts)]
    for part in chosen:
        if strict and not (part.dev and part.test):
            raise InputError(f"{part.name} would lack dev or test rows. Cut into fewer tasks.")
    return chosen


def _subsample_scored_rows(task: Task, spec: DataSpec) -> Task:
    dev = sample(task.dev, spec.dev_rows, "dev_rows")
    return replace(task, dev=dev, test=sample(task.test, spec.test_rows, "test_rows"))


def _restrict_orders(
    orders: Iterable[Order], tasks: Collection[str], notes: list[str]
) -> tuple[Order, ...]:
    """Restrict the paper's orders to the chosen tasks.

    Orders that become equal are kept once, because a study would otherwise count them twice.
    """
    restricted = [tuple(name for name in order if name in tasks) for order in orders]
    restricted = [order for order in restricted if order]
    distinct = tuple(dict.fromkeys(restricted))
    if 1 < len(distinct) < len(restricted):
        notes.append(
            f"Only {len(distinct)} of the paper's orders differ on these tasks, "
            "so they are renumbered."
        )
    return distinct
