"""Reads labelled rows from files or from Python values."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from trainers.data.files.examples import Cells, example_of
from trainers.data.files.spellings import check_spellings
from trainers.data.files.table import error_location
from trainers.data.files.tasks import read_tasks, tasks_with_origins
from trainers.data.spec import Columns
from trainers.data.task import Example, Rows, Slot, Task
from trainers.errors import InputError
from trainers.store.manifest import Location

log = logging.getLogger(__name__)

Data = Location | Iterable[Location] | Iterable[Example | tuple[str, str]]
"""A file, folder or data set; several of them; or (text, intent) pairs."""
TaskRows = list[tuple[str | None, Example]]
"""Rows, each with the name of its task if it has one."""


def training_rows(data: Data, columns: Columns, task: str | None) -> tuple[list[Task], list[str]]:
    """Read the tasks to learn, and return them with notes about the test rows that were left out.

    Each task's `train` holds its training and dev rows. If `task` is given, all rows go into one
    task of that name.
    """
    if task is not None and not (task := task.strip()):
        raise InputError("A task's name cannot be empty.")
    paths, rows = _paths_or_rows(data)
    if task is None and rows:
        raise InputError("Rows that come from no file need a task's name: give `task`.")
    # `read_tasks` refuses files of the same name, which are fine if they all go into one task.
    found = read_tasks(paths, columns) if task is None else _tasks(paths, columns)
    notes = [
        f"Left out the test split of {each.name} ({len(each.test):,} rows), for `evaluate`."
        for each in found
        if each.test
    ]
    tasks = [Task(each.name, each.train + each.dev) for each in found]
    if task is not None:
        tasks = [Task(task, rows + tuple(row for each in tasks for row in each.train))]
    for each in tasks:
        check_spellings(each)
        if not each.train:
            raise InputError(
                f"All the rows of {each.name} are in a test split, which is never learned. "
                "Give its training rows, or take `test` out of the name of the file or the split."
            )
    return tasks, notes


def held_out_rows(data: Data, columns: Columns) -> TaskRows:
    """Read the rows to score: each task's test split, or else its dev split, or else all rows."""
    paths, given = _paths_or_rows(data)
    found: TaskRows = [(None, row) for row in given]
    for task in _tasks(paths, columns):
        rows = task.test or task.dev or task.train
        found += [(task.name, row) for row in rows]
        if others := len(task.train + task.dev + task.test) - len(rows):
            split = "test" if task.test else "dev"
            log.warning(
                "Scoring the %s split of %r, not its %d other rows.", split, task.name, others
            )
    return found


def _tasks(paths: list[str], columns: Columns) -> list[Task]:
    return [task for task, _ in tasks_with_origins(paths, columns)] if paths else []


def _paths_or_rows(data: Data) -> tuple[list[str], Rows]:
    """Return `data` as (paths, rows), one of which is empty."""
    if hasattr(data, "columns"):
        raise InputError('Give the rows of a data frame: zip(frame["text"], frame["intent"]).')
    items: list[Any] = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not items:
        raise InputError("No data was given.")
    if isinstance(data, Mapping) or not all(isinstance(i, str | os.PathLike) for i in items):
        return [], tuple(_example(item, n) for n, item in enumerate(items, 1))
    return list(map(os.fspath, items)), ()


def _example(item: Any, number: int) -> Example:
    """Convert a row that was given in Python, with the same checks as for a row of a file."""
    match item:
        case Example(str(text), intent, [*slots]) if all(isinstance(s, Slot) for s in slots):
            cells: Cells = {"text": text} if intent is None else {"text": text, "intent": intent}
            with error_location(f"Row {number}"):
                return example_of({**cells, "slots": [_span(slot, text) for slot in slots]})
        case [str(text), str(intent), *rest] if not any(rest):
            with error_location(f"Row {number}"):
                return example_of({"text": text, "intent": intent})
    raise InputError(f"Row {number} must be a text and its intent, not {item!r:.80}.")


def _span(slot: Slot, text: str) -> dict[str, Any]:
    """Return a slot with its offsets, which default to the first occurrence of its value."""
    start = text.find(slot.value) if slot.start is None else slot.start
    if start < 0:
        raise InputError(f"the value {slot.value!r:.60} is not in the text.")
    end = start + len(slot.value) if slot.end is None else slot.end
    return {"name": slot.name, "value": slot.value, "start": start, "end": end}
