"""Which files and folders belong together as the splits of one task."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trainers.data.files.formats import READERS, is_one_source, require
from trainers.data.files.splits import parse_name, without_shard
from trainers.data.task import Split
from trainers.errors import InputError

_NOT_DATA = (".", "~$", "__", "readme", "license", "licence", "dataset_info")


class Source(NamedTuple):
    """The paths that make one task, unless a task column divides them."""

    name: str
    parts: list[tuple[Path, Split | None]]
    beside: Sequence[Path] = ()
    """What else lies in a folder of splits."""
    found: bool = False
    """Whether it turned up in a folder, and so need not be data at all."""


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """In the order given; a folder's contents in the order of their names."""
    for path in paths:
        require(path)
    distinct: dict[Path, Path] = {}
    for path in paths:
        distinct.setdefault(path.resolve(), path)
    return list(_sources(list(distinct.values()), found=False))


def _sources(paths: list[Path], *, found: bool) -> Iterator[Source]:
    for (folder, name), parts in _grouped(paths).items():
        path, split = parts[0]
        if split:
            yield Source(name or _folder_name(folder), _files_of(parts))
        elif is_one_source(path):
            yield Source(_stem(path), parts, found=found)
        else:
            yield from _folder_sources(path)


def _folder_sources(folder: Path) -> Iterator[Source]:
    children = _children(folder)
    groups = _grouped(children)
    splits = groups.pop((_absolute(folder), ""), None)
    if splits:
        beside = [path for parts in groups.values() for path, _ in parts]
        yield Source(_folder_name(folder), _files_of(splits), beside)
    else:
        yield from _sources(children, found=True)


def _grouped(paths: list[Path]) -> dict[tuple[Path, str], list[tuple[Path, Split | None]]]:
    """`bank_train` is a split only beside another such as `bank_test`: `speed_test` is a task."""
    named = {path: parse_name(_stem(path)) for path in paths}
    splits = defaultdict(set)
    for path, (name, split) in named.items():
        if split:
            splits[_absolute(path).parent, name].add(split)
    groups: dict[tuple[Path, str], list[tuple[Path, Split | None]]] = defaultdict(list)
    for path, (name, split) in named.items():
        key = _absolute(path).parent, name
        if split and (not name or len(splits[key]) > 1):
            groups[key].append((path, split))
        else:
            groups[_absolute(path), path.name].append((path, None))
    return groups


def _files_of(parts: list[tuple[Path, Split | None]]) -> list[tuple[Path, Split | None]]:
    """One file, one set of shards or one folder for each split. More may be copies."""
    first: dict[Split | None, Path] = {}
    for path, split in parts:
        other = first.setdefault(split, path)
        if (without_shard(other.stem), other.suffix) != (without_shard(path.stem), path.suffix):
            raise InputError(f"{other} and {path} are both the {split} split. Give only one.")
    return [(file, split) for path, split in parts for file in _within(path)]


def _within(path: Path) -> list[Path]:
    if is_one_source(path):
        return [path]
    files = [file for child in _children(path) for file in _within(child)]
    if not files:
        raise InputError(f"{path}: no data files in this folder.")
    return files


def _children(folder: Path) -> list[Path]:
    children = []
    for child in sorted(folder.iterdir()):
        if child.name.lower().startswith(_NOT_DATA):
            continue
        if child.is_dir() and folder.resolve().is_relative_to(child.resolve()):
            continue  # A link back up.
        if child.is_dir() or child.suffix.lower() in READERS or not parse_name(child.stem)[0]:
            children.append(child)
    return children


def _absolute(path: Path) -> Path:
    """Links are not followed: a task has the name that the user sees."""
    return Path(os.path.abspath(path))


def _stem(path: Path) -> str:
    return path.stem if path.is_file() else _absolute(path).name.partition(":")[0]


def _folder_name(folder: Path) -> str:
    return _absolute(folder).name or "data"
