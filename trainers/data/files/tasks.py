"""Reading labelled tasks from users' files."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainers.data.files.columns import ReadOptions
from trainers.data.files.examples import Entry, entries, options_for
from trainers.data.files.formats import locate, read_tables
from trainers.data.files.sources import Source, find_sources
from trainers.data.files.spellings import check_spellings, merge_lookalike_intents
from trainers.data.files.table import error_location, reading_as
from trainers.data.spec import Columns
from trainers.data.task import Example, Split, Task
from trainers.errors import InputError

log = logging.getLogger(__name__)


def read_tasks(paths: Sequence[str], columns: Columns = Columns()) -> list[Task]:  # noqa: B008
    """Read the tasks in files, folders and Hugging Face data sets, in the order given.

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
        with error_location(origin):
            check_spellings(task)
    return [task for task, _ in found]


def tasks_with_origins(paths: Sequence[str], columns: Columns) -> list[tuple[Task, Path]]:
    """Read each task, and pair it with its first file. Unlike in `read_tasks`, names may repeat."""
    options, where = ReadOptions(columns, needs_labels=True), ", ".join(map(str, paths))
    with reading_as(where, "data", OSError):
        sources = find_sources([locate(path) for path in paths])
    found = [(task, source.parts[0][0]) for source in sources for task in _tasks(source, options)]
    if not found:
        raise InputError(f"{where}: no data files found.")
    return found


def _tasks(source: Source, options: ReadOptions) -> Iterator[Task]:
    """Read a source's files, and group the examples by task and split."""
    for path in source.other_files:
        _check_not_labelled(path, options)
    for path in source.unused:
        if _why_unlabelled(path, options) is None:
            log.warning(
                "Left out %s: it is not among the Rasa project's NLU data. "
                "To use it, give its path.",
                path,
            )
    tasks: dict[str, dict[Split, list[Example]]] = defaultdict(lambda: defaultdict(list))
    task_column_seen = set()
    for path, split in source.parts:
        for entry in _entries(path, options):
            name = (entry.task or source.name) + entry.suffix
            tasks[name][entry.split or split or "train"].append(entry.example)
            task_column_seen.add(entry.task is not None)
        if len(task_column_seen) > 1:
            raise InputError(f"{path}: some splits or sheets have a task column and some do not.")
    for name, splits in tasks.items():
        yield merge_lookalike_intents(_task(name, splits))


def _entries(path: Path, options: ReadOptions) -> list[Entry]:
    with reading_as(path, "data", OSError):
        found = [entry for table in read_tables(path, options) for entry in entries(table, options)]
    if not found:
        raise InputError(f"{path}: no rows of data.")
    return found


def _check_not_labelled(path: Path, options: ReadOptions) -> None:
    """Raise an error if an extra file in a folder of splits has labelled rows.

    Other files there, such as lists of labels, are common and only get a warning.
    """
    if (reason := _why_unlabelled(path, options)) is None:
        raise InputError(
            f"{path} is in a folder of train, dev or test files, but its name does not say which "
            "it is. Rename or move it, or list the files to use."
        )
    log.warning("Left out %s", reason)


def _why_unlabelled(path: Path, options: ReadOptions) -> str | None:
    """Say why a file has no text and label columns, or return None if it has them."""
    try:
        with reading_as(path, "data", OSError):
            for table in read_tables(path, options):
                for row in table.rows:
                    with error_location(table.where):
                        options_for(table, options).layout(row.cells)
                    return None
    except InputError as error:
        return str(error)
    return f"{path}: no rows of data."


def _task(name: str, splits: dict[Split, list[Example]]) -> Task:
    return Task(name, *(tuple(splits.get(split, ())) for split in ("train", "dev", "test")))
