"""Labelled tasks from users' files."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from trainers.data.files.columns import Wanted
from trainers.data.files.examples import Entry, entries, wanted_of
from trainers.data.files.formats import locate, read_tables
from trainers.data.files.sources import Source, find_sources
from trainers.data.files.spellings import check_spellings, with_lookalikes_merged
from trainers.data.files.table import located, unreadable
from trainers.data.spec import Columns
from trainers.data.task import Example, Split, Task
from trainers.errors import InputError

log = logging.getLogger(__name__)


def read_tasks(paths: Sequence[str], columns: Columns = Columns()) -> list[Task]:  # noqa: B008
    """The tasks in files, folders and data sets, in the order given.

    Rows that name no split are training rows. Absent splits stay empty.
    """
    found = tasks_with_origins(paths, columns)
    origins: dict[str, Path] = {}
    for task, origin in found:
        if task.name in origins:
            raise InputError(
                f"{origins[task.name]} and {origin} both give a task called {task.name!r}. "
                "Rename one, or put their rows in one file."
            )
        origins[task.name] = origin
        with located(origin):
            check_spellings(task)
    return [task for task, _ in found]


def tasks_with_origins(paths: Sequence[str], columns: Columns) -> list[tuple[Task, Path]]:
    """Each task and its first file. Names may repeat."""
    wanted, where = Wanted(columns, labels=True), ", ".join(map(str, paths))
    with unreadable(where, "data", OSError):
        sources = find_sources([locate(path) for path in paths])
    found = [(task, source.parts[0][0]) for source in sources for task in _tasks(source, wanted)]
    if not found:
        raise InputError(f"{where}: no data files found.")
    return found


def _tasks(source: Source, wanted: Wanted) -> Iterator[Task]:
    for path in source.beside:
        _check_not_data(path, wanted)
    for path in source.unused:
        with suppress(InputError):
            _require_labelled(path, wanted)
            log.warning(
                "Left out %s: it is not among the project's NLU data. Give it by name.", path
            )
    tasks: dict[str, dict[Split, list[Example]]] = defaultdict(lambda: defaultdict(list))
    has_column = set()
    for path, split in source.parts:
        for entry in _entries(path, wanted):
            name = (entry.task or source.name) + entry.suffix
            tasks[name][entry.split or split or "train"].append(entry.example)
            has_column.add(entry.task is not None)
        if len(has_column) > 1:
            raise InputError(f"{path}: some splits or sheets have a task column and some do not.")
    for name, splits in tasks.items():
        yield with_lookalikes_merged(_task(name, splits))


def _entries(path: Path, wanted: Wanted) -> list[Entry]:
    with unreadable(path, "data", OSError):
        found = [entry for table in read_tables(path, wanted) for entry in entries(table, wanted)]
    if not found:
        raise InputError(f"{path}: no rows of data.")
    return found


def _check_not_data(path: Path, wanted: Wanted) -> None:
    """Lists of labels often lie beside the splits. Labelled rows there must not go unnoticed."""
    try:
        _require_labelled(path, wanted)
    except InputError as error:
        log.warning("Left out %s", error)
    else:
        raise InputError(
            f"{path} lies beside splits, but its name does not say which it is. "
            "Rename or move it, or list the files to use."
        )


def _require_labelled(path: Path, wanted: Wanted) -> None:
    """By its columns alone: a labelled file with a bad row is still one."""
    with unreadable(path, "data", OSError):
        for table in read_tables(path, wanted):
            for row in table.rows:
                with located(table.where):
                    wanted_of(table, wanted).layout(row.cells)
                return
    raise InputError(f"{path}: no rows of data.")


def _task(name: str, splits: dict[Split, list[Example]]) -> Task:
    return Task(name, *(tuple(splits.get(split, ())) for split in ("train", "dev", "test")))
