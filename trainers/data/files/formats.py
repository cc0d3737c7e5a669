"""Finding the path that a user typed, and choosing the reader for its format."""

import os
import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path

from trainers.data.files import arrow, conll, limits, line_files
from trainers.data.files.columns import ReadOptions
from trainers.data.files.delimited import read_delimited
from trainers.data.files.exports import dialogflow
from trainers.data.files.jsonfile import read_json, read_json_lines
from trainers.data.files.rasa import markdown, project, yamlfile
from trainers.data.files.table import Table
from trainers.data.files.workbook import read_workbook
from trainers.errors import InputError

Reader = Callable[[Path, ReadOptions], Iterator[Table]]


def _read_table_or_conll(path: Path, options: ReadOptions) -> Iterator[Table]:
    reader = conll.read_conll if conll.looks_like_conll(path, options) else read_delimited
    return reader(path, options)


READERS: dict[str, Reader] = {
    ".csv": read_delimited,
    **dict.fromkeys((".tsv", ".tab", ".txt"), _read_table_or_conll),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    ".json": read_json,
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    ".zip": dialogflow.read_agent,
    ".parquet": arrow.read_parquet,
    **dict.fromkeys(yamlfile.SUFFIXES, yamlfile.read_yaml),
    markdown.SUFFIX: markdown.read_markdown,
    **dict.fromkeys((".conll", ".bio", ".bioes", ".iob", ".iob2"), conll.read_conll),
}


# Each key tests whether a folder is in the format that its reader handles.
_FOLDER_READERS: dict[Callable[[Path], bool], Reader] = {
    line_files.is_line_folder: line_files.read_line_folder,
    arrow.is_saved_dataset: arrow.read_saved_dataset,
    dialogflow.is_agent: dialogflow.read_agent,
}


def is_read_whole(path: Path) -> bool:
    """Return whether one reader handles the whole path. Any other folder is searched for files."""
    return not path.is_dir() or any(fits(path) for fits in _FOLDER_READERS)


def is_without_data(path: Path) -> bool:
    """Return whether a file has a supported suffix but no examples, like a backup or notes."""
    if path.suffix.lower() == ".zip" and path.is_file():
        return not dialogflow.is_agent(path)
    return project.is_without_examples(path)


def _is_dataset_name(source: str) -> bool:
    """Return whether the source has the form `owner/name` or `owner/name:configuration`.

    A source that looks like a mistyped path does not count, so that it is never sent to the Hub.
    """
    path = Path(source)
    return (
        bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", source, re.ASCII))
        and path.suffix.lower() not in READERS
        and not path.parent.exists()
    )


def locate(source: str) -> Path:
    """Return the path that a user typed. It must exist, or name a Hugging Face data set."""
    # `Path.expanduser` would raise an error for a name such as `~$book.xlsx`.
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if source and (path.exists() or _is_dataset_name(source)):
        return path
    siblings = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = ""
    if nearest := get_close_matches(path.name, siblings, n=1, cutoff=0.8):
        hint = f" Did you mean {path.with_name(nearest[0])}?"
    elif len(path.parts) == 1 and not path.suffix:
        hint = " A Hugging Face data set is named as owner/name."
    raise InputError(f"{source}: no such file or folder.{hint}")


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    """Read a file, folder or Hugging Face data set with the reader for its format."""
    if not path.exists():
        return arrow.read_named_dataset(path.as_posix(), options)
    if path.is_dir():
        return next(read for fits, read in _FOLDER_READERS.items() if fits(path))(path, options)
    suffix = path.suffix.lower() or ".txt"
    if not path.is_file():
        raise InputError(f"{path}: not a regular file. Save the data to a file first.")
    if suffix not in READERS:
        raise InputError(f"{path}: unknown format. Expected one of {', '.join(READERS)}.")
    if options.needs_labels and suffix != ".parquet":
        limits.check_size(path)
    return READERS[suffix](path, options)
