"""Labelled rows, from files or from Python."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from trainers.data.files import read_tasks
from trainers.data.spec import Columns
from trainers.data.task import Example, Task
from trainers.errors import InputError
from trainers.serving.folder import Location

Data = Location | Iterable[Location] | Iterable[Example | tuple[str, str]]
"""A file, folder or data set; several of them; or (text, intent) pairs."""


def read(data: Data, columns: Columns, task: str | None) -> list[Task]:
    """Tasks with the rows of all their splits in `train`; a single one if `task` names it."""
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
    whole = [Task(each.name, each.train + each.dev + each.test) for each in found]
    return whole if task is None else [Task(task, tuple(r for each in whole for r in each.train))]


def _example(item: Any, number: int) -> Example:
    match item:
        case Example(text=str(text), slots=tuple()) if text.strip():
            return item
        case [str(text), str(intent), *rest] if text.strip() and intent.strip() and not any(rest):
            return Example(text.strip(), intent.strip())
    raise InputError(f"Row {number} must be a text and its intent, not {item!r:.80}.")
