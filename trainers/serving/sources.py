"""Labelled rows, from files or from Python."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from trainers.data.files.examples import Cells, example_of
from trainers.data.files.table import located
from trainers.data.files.tasks import read_tasks, tasks_with_origins
from trainers.data.spec import Columns
from trainers.data.task import Example, Rows, Slot, Task
from trainers.errors import InputError
from trainers.serving.folder import Location

log = logging.getLogger(__name__)

Data = Location | Iterable[Location] | Iterable[Example | tuple[str, str]]
"""A file, folder or data set; several of them; or (text, intent) pairs."""


def training_rows(data: Data, columns: Columns, task: str | None) -> list[Task]:
    """Tasks with the rows of all their splits in `train`; a single one if `task` names it."""
    if task is not None and not (task := task.strip()):
        raise InputError("A task's name cannot be empty.")
    paths, rows = _given(data)
    if task is None:
        if rows:
            raise InputError("Rows that come from no file need a task's name: give `task`.")
        return [Task(each.name, _every_row(each)) for each in read_tasks(paths, columns)]
    # Read apart, files for one task may have the same name.
    found = (each for path in paths for each in read_tasks([path], columns))
    return [Task(task, rows + tuple(row for each in found for row in _every_row(each)))]


def held_out_rows(data: Data, columns: Columns) -> Rows:
    """Each task's test split, or else its dev split. Its training rows would flatter a score."""
    paths, found = _given(data)
    for task, _ in tasks_with_origins(paths, columns) if paths else ():
        found += (rows := task.test or task.dev or task.train)
        if others := len(_every_row(task)) - len(rows):
            split = "test" if task.test else "dev"
            log.warning(
                "Scoring the %s split of %r, not its %d other rows.", split, task.name, others
            )
    return found


def _every_row(task: Task) -> Rows:
    return task.train + task.dev + task.test


def _given(data: Data) -> tuple[list[str], Rows]:
    """Paths, or else rows."""
    if hasattr(data, "columns"):
        raise InputError('Give the rows of a data frame: zip(frame["text"], frame["intent"]).')
    items: list[Any] = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not items:
        raise InputError("No data was given.")
    if isinstance(data, Mapping) or not all(isinstance(i, str | os.PathLike) for i in items):
        return [], tuple(_example(item, n) for n, item in enumerate(items, 1))
    return list(map(os.fspath, items)), ()


def _example(item: Any, number: int) -> Example:
    """A row from Python, held to the checks and limits of a file's."""
    match item:
        case Example(str(text), intent, tuple(slots)) if all(isinstance(s, Slot) for s in slots):
            cells: Cells = {"text": text} if intent is None else {"text": text, "intent": intent}
            with located(f"Row {number}"):
                return item._replace(intent=example_of(cells).intent)
        case [str(text), str(intent), *rest] if not any(rest):
            with located(f"Row {number}"):
                return example_of({"text": text, "intent": intent})
    raise InputError(f"Row {number} must be a text and its intent, not {item!r:.80}.")
