"""Labelled rows, from files or from Python."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from trainers.data.files import read_tasks
from trainers.data.spec import Columns
from trainers.data.task import Example, Rows, Task
from trainers.errors import InputError
from trainers.serving.folder import Location

log = logging.getLogger(__name__)

Data = Location | Iterable[Location] | Iterable[Example | tuple[str, str]]
"""A file, folder or data set; several of them; or (text, intent) pairs."""


def every_row(task: Task) -> Rows:
    return task.train + task.dev + task.test


def held_out_rows(task: Task) -> Rows:
    """The test split, or else the dev split. Training rows beside them would flatter a score."""
    rows = task.test or task.dev or task.train
    if others := len(every_row(task)) - len(rows):
        split = "test" if task.test else "dev"
        log.warning("Scoring the %s split of %r, not its %d other rows.", split, task.name, others)
    return rows


def read(
    data: Data, columns: Columns, task: str | None, rows_of: Callable[[Task], Rows] = every_row
) -> list[Task]:
    """Tasks with the chosen rows in `train`; a single one if `task` names it."""
    items: list[Any] = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not items:
        raise InputError("No data was given.")
    if task is not None and not task.strip():
        raise InputError("A task's name cannot be empty.")
    if isinstance(data, Mapping) or not all(isinstance(i, str | os.PathLike) for i in items):
        if task is None:
            raise InputError("Rows that come from no file need a task's name: give `task`.")
        return [Task(task, tuple(_example(item, n) for n, item in enumerate(items, 1)))]
    paths = list(map(os.fspath, items))
    # Read apart, files for one task may have the same name.
    groups = [paths] if task is None else [[path] for path in paths]
    found = [each for group in groups for each in read_tasks(group, columns)]
    whole = [Task(each.name, rows_of(each)) for each in found]
    return whole if task is None else [Task(task, tuple(r for each in whole for r in each.train))]


def _example(item: Any, number: int) -> Example:
    match item:
        case Example(text=str(text), slots=tuple()) if text.strip():
            return item
        case [str(text), str(intent), *rest] if text.strip() and intent.strip() and not any(rest):
            return Example(text.strip(), intent.strip())
    raise InputError(f"Row {number} must be a text and its intent, not {item!r:.80}.")
