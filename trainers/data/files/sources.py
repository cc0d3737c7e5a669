"""Grouping files and folders into tasks and their splits, by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trainers.data.files.formats import READERS, is_read_whole, is_without_data
from trainers.data.files.rasa import project
from trainers.data.files.splits import SPLITS, parse_split_name, splits_among, without_shard
from trainers.data.task import Split
from trainers.errors import InputError

# Hidden files, Office lock files, folders such as `__MACOSX`, and a data set's documentation.
_IGNORED_NAME = re.compile(r"(\.|~\$|__).*|(readme|licen[cs]e|dataset_infos?)\.\w+", re.IGNORECASE)
# Unsupported data formats are included, so that such a file causes an error and is not overlooked.
_DATA_SUFFIXES = {*READERS, ".xls", ".ods", ".numbers", ".arrow", ".gz"}
# Every Rasa project uses these names, so they cannot name a task.
_RASA_NAMES = ("nlu", "train_test_split")


class Source(NamedTuple):
    """The paths that make up one task, or several tasks if the rows have a task column."""

    name: str
    parts: list[tuple[Path, Split | None]]
    """Each path to read, with the split that its name gives, if any."""
    other_files: Sequence[Path] = ()
    """The files that lie in a folder of splits but are not named after a split."""
    unused: Sequence[Path] = ()
    """A Rasa project's data files that are not its NLU data."""


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """Group the paths into sources, in the order given. A folder's contents are sorted by name."""
    distinct: dict[Path, Path] = {}
    for path in paths:
        distinct.setdefault(path.resolve(), path)
    return list(_sources(list(distinct.values()), nested=False))


def _sources(paths: list[Path], *, nested: bool) -> Iterator[Source]:
    """Yield the sources among the paths. `nested` means that they were found inside a folder."""
    for (folder, name), parts in _group_splits(paths).items():
        path, split = parts[0]
        if split:
            yield Source(_task_name(name, folder), _split_files(parts))
        elif is_read_whole(path):
            yield Source(_task_name(_stem(path), _absolute(path).parent), parts)
        elif project.is_project(path) and (source := _project_source(path)):
            yield source
        else:
            yield from _folder_sources(path, nested=nested)


def _project_source(root: Path) -> Source | None:
    """Make one task of a Rasa project's NLU files under `data` and `nlu`, or else at its root.

    Return None if the folder has data only in other formats.
    """
    children = _children(root)
    inner = [
        file for child in children if child.name in ("data", "nlu") for file in _data_files(child)
    ]
    outer = [child for child in children if child.is_file()]
    nlu = list(filter(project.is_nlu_file, inner)) or list(filter(project.is_nlu_file, outer))
    unused = sorted({*inner, *outer}.difference(nlu))
    if nlu:
        parts = [(file, project.split_of(file.relative_to(root))) for file in nlu]
        return Source(_task_name("", root), parts, unused=unused)
    if not unused and not any(child.name in SPLITS for child in children):
        raise InputError(f"{root}: a Rasa project with no NLU examples under data/.")
    return None


def _folder_sources(folder: Path, *, nested: bool) -> Iterator[Source]:
    """Yield one source if the folder holds splits, and otherwise the sources inside it."""
    children = _children(folder)
    groups = _group_splits(children)
    splits = groups.pop((_absolute(folder), ""), None)
    if splits:
        others = [
            file for parts in groups.values() for path, _ in parts for file in _data_files(path)
        ]
        # A copy of a Hugging Face repository keeps its splits in `data`.
        named = folder.parent if nested and folder.name == "data" else folder
        yield Source(_task_name("", named), _split_files(splits), others)
    else:
        yield from _sources(children, nested=True)


def _group_splits(paths: list[Path]) -> dict[tuple[Path, str], list[tuple[Path, Split | None]]]:
    """Group the paths that are splits of one task. Every other path is a group by itself.

    The key of a group of splits is their folder and the rest of their name, such as `bank` for
    `bank_train.csv` and `bank_test.csv`.
    """
    stems = defaultdict(list)
    for path in paths:
        stems[_absolute(path).parent].append(_stem(path))
    splits = {folder: splits_among(names) for folder, names in stems.items()}
    groups: dict[tuple[Path, str], list[tuple[Path, Split | None]]] = defaultdict(list)
    for path in paths:
        folder, stem = _absolute(path).parent, _stem(path)
        if split := splits[folder].get(stem):
            groups[folder, parse_split_name(stem)[0]].append((path, split))
        else:
            groups[_absolute(path), path.name].append((path, None))
    return groups


def _split_files(parts: list[tuple[Path, Split | None]]) -> list[tuple[Path, Split | None]]:
    """List the files of each split, which must be one file, one set of shards or one folder.

    Anything more is an error, because it may be a copy of the same rows.
    """
    first: dict[Split | None, Path] = {}
    for path, split in parts:
        other = first.setdefault(split, path)
        if (without_shard(other.stem), other.suffix) != (without_shard(path.stem), path.suffix):
            raise InputError(f"{other} and {path} are both the {split} split. Give only one.")
        if not _data_files(path):
            raise InputError(f"{path}: no data files in this folder.")
    return [(file, split) for path, split in parts for file in _data_files(path)]


def _data_files(path: Path) -> list[Path]:
    """List the paths to read at or below `path`."""
    if is_read_whole(path):
        return [path]
    return [file for child in _children(path) for file in _data_files(child)]


def _children(folder: Path) -> list[Path]:
    """List the folder's entries that may hold data, sorted by name."""
    children = []
    ancestors = [step.resolve() for step in (folder, *_absolute(folder).parents)]
    for child in sorted(folder.iterdir()):
        if _IGNORED_NAME.fullmatch(child.name) or is_without_data(child):
            continue
        if child.is_dir() and any(step.is_relative_to(child.resolve()) for step in ancestors):
            continue  # This links to a parent folder, and following it would never end.
        if (child / "everlearn.json").is_file():
            continue  # This is a saved model.
        if child.is_dir() or child.suffix.lower() in _DATA_SUFFIXES or child.name in SPLITS:
            children.append(child)
    return children


def _absolute(path: Path) -> Path:
    """Make a path absolute without following links, so a task gets the name that the user sees."""
    return Path(os.path.normpath(path.absolute()))


def _stem(path: Path) -> str:
    """Return a file's name without its suffix, or a folder's or Hugging Face data set's name."""
    return path.stem if path.is_file() else _absolute(path).name.partition(":")[0]


def _task_name(name: str, folder: Path) -> str:
    """Return `name`, or the folder's name if `name` is empty.

    Rasa's generic names give way to a parent folder's, so `boats/data/nlu.yml` is the task `boats`.
    """
    folders = _absolute(folder).parts[:0:-1]  # The innermost comes first, and the root is left out.
    name = name or next(iter(folders), "data")
    if name.lower() not in _RASA_NAMES:
        return name
    return next((each for each in folders if each.lower() not in (*_RASA_NAMES, "data")), name)
