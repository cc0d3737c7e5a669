"""Parquet files and Hugging Face data sets, with class labels turned into their names."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from trainers.data.files import limits
from trainers.data.files.columns import Wanted
from trainers.data.files.splits import split_in
from trainers.data.files.table import Row, Table, located, unreadable
from trainers.errors import InputError

_BATCH_ROWS = 256


def read_parquet(path: Path, wanted: Wanted) -> Iterator[Table]:
    yield Table(str(path), _parquet_rows(path, wanted))


def _parquet_rows(path: Path, wanted: Wanted) -> Iterator[Row]:
    from pyarrow import ArrowException, parquet

    with (
        unreadable(path, "Parquet", ArrowException, ValueError),
        path.open("rb") as stream,
        parquet.ParquetFile(stream) as file,
    ):
        if wanted.labels:
            limits.check(path, file.metadata.num_rows, limits.ROWS, "rows")
        schema = file.schema_arrow
        notes = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        needed = _needed(path, schema.names, wanted)
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if chunk.path_in_schema.partition(".")[0] in needed:
                    size = chunk.total_uncompressed_size
                    limits.check(path, size, limits.FILE_BYTES, "bytes in a row group's column")
        batches = file.iter_batches(_BATCH_ROWS, columns=needed)
        yield from _rows(str(path), batches, notes.get("info", {}).get("features", {}))


def is_saved_dataset(folder: Path) -> bool:
    if (folder / "dataset_dict.json").is_file():
        return True
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def read_saved_dataset(folder: Path, wanted: Wanted) -> Iterator[Table]:
    from datasets import DatasetDict, load_from_disk

    with unreadable(folder, "a saved data set", Exception):
        data = load_from_disk(str(folder.absolute()))
    yield from _tables(str(folder), data if isinstance(data, DatasetDict) else {"": data}, wanted)


def read_named_dataset(name: str, wanted: Wanted) -> Iterator[Table]:
    """`owner/name`, or `owner/name:configuration`."""
    from datasets import load_dataset

    repository, _, configuration = name.partition(":")
    with unreadable(name, "a file, a folder or a Hugging Face data set", Exception):
        data = load_dataset(repository, configuration or None)
    yield from _tables(name, data, wanted)


def _tables(source: str, splits: Mapping[Any, Any], wanted: Wanted) -> Iterator[Table]:
    for split, data in splits.items():
        where = f"{source}, split {split!r}" if split else source
        if wanted.labels:
            if len(splits) > 1 and not split_in(split):
                raise InputError(f"{where}: expected only train, validation and test splits.")
            limits.check(where, len(data), limits.ROWS, "rows")
        needed = data.select_columns(_needed(where, data.column_names, wanted))
        batches = needed.with_format("arrow").iter(_BATCH_ROWS)
        yield Table(where, _rows(where, batches, data.features.to_dict()), split_in(split))


def _needed(where: object, names: list[str], wanted: Wanted) -> list[str]:
    """Leave the other columns on disk: they may hold audio or embeddings."""
    with located(where):
        return list(dict.fromkeys(wanted.layout(names).values()))


def _rows(where: str, batches: Iterable[Any], features: Mapping[str, Any]) -> Iterator[Row]:
    records = (record for batch in batches for record in batch.to_pylist())
    for number, record in enumerate(records, 1):
        cells = {name: _named(value, features.get(name)) for name, value in record.items()}
        yield Row(f"{where}, row {number}", cells)


def _named(value: Any, feature: Any) -> Any:
    """A class label's name; None for a number that has none, as -1 marks an unlabelled row."""
    match value, feature:
        case int(), {"_type": "ClassLabel", "names": list(names)}:
            return names[value] if 0 <= value < len(names) else None
        case list(), {"feature": inner} | [inner]:
            return [_named(item, inner) for item in value]
        case dict(), dict():
            return {key: _named(item, feature.get(key)) for key, item in value.items()}
    return value
