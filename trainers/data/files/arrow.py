"""Reading Parquet files and Hugging Face data sets. `ClassLabel` numbers become their names."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from trainers.data.files import limits
from trainers.data.files.arrow_limits import check_column_sizes, size_checked
from trainers.data.files.columns import ReadOptions
from trainers.data.files.splits import split_from_name
from trainers.data.files.table import Row, Table, error_location, reading_as
from trainers.errors import InputError

_BATCH_ROWS = 1_000


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Table]:
    yield Table(str(path), _parquet_rows(path, options))


def _parquet_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    """Stream the rows in batches, with class names from the Hugging Face metadata if present."""
    from pyarrow import ArrowException, parquet

    with (
        reading_as(path, "Parquet", ArrowException, ValueError),
        path.open("rb") as stream,
        parquet.ParquetFile(stream) as file,
    ):
        if options.needs_labels:
            limits.check(path, file.metadata.num_rows, limits.ROWS, "rows")
        schema = file.schema_arrow
        metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        needed = _needed_columns(path, schema.names, options)
        dictionary_columns = check_column_sizes(path, file.metadata, needed)
        with parquet.ParquetFile(stream, read_dictionary=dictionary_columns) as reader:
            groups = (
                reader.iter_batches(_BATCH_ROWS, [n], needed) for n in range(file.num_row_groups)
            )
            batches = size_checked(path, chain.from_iterable(groups), options)
            yield from _rows(str(path), batches, metadata.get("info", {}).get("features", {}))


def is_saved_dataset(folder: Path) -> bool:
    """Return whether the folder was written by the `save_to_disk` of Hugging Face datasets."""
    if (folder / "dataset_dict.json").is_file():
        return True
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def read_saved_dataset(folder: Path, options: ReadOptions) -> Iterator[Table]:
    from datasets import Dataset

    with reading_as(folder, "a saved data set", Exception):
        index = folder / "dataset_dict.json"
        names = json.loads(index.read_bytes())["splits"] if index.is_file() else [""]
        # datasets saves an empty split without data files, and then fails to load it.
        splits = {
            name: Dataset.load_from_disk(str((folder / name).absolute()))
            for name in names
            if json.loads((folder / name / "state.json").read_bytes())["_data_files"]
        }
    if not splits:
        raise InputError(f"{folder}: the saved data set has no rows.")
    yield from _split_tables(str(folder), splits, options)


def read_named_dataset(name: str, options: ReadOptions) -> Iterator[Table]:
    """Load `owner/name` or `owner/name:configuration` from the Hugging Face Hub."""
    from datasets import load_dataset

    repository, _, configuration = name.partition(":")
    with reading_as(name, "a file, a folder or a Hugging Face data set", Exception):
        data = load_dataset(repository, configuration or None)
    yield from _split_tables(name, data, options)


def _split_tables(source: str, splits: Mapping[Any, Any], options: ReadOptions) -> Iterator[Table]:
    """Yield a table for each split of a Hugging Face data set."""
    for split, data in splits.items():
        where = f"{source}, split {split!r}" if split else source
        if options.needs_labels:
            if len(splits) > 1 and not split_from_name(split):
                raise InputError(f"{where}: expected only train, validation and test splits.")
            limits.check(where, len(data), limits.ROWS, "rows")
        needed = data.select_columns(_needed_columns(where, data.column_names, options))
        batches = size_checked(where, needed.with_format("arrow").iter(_BATCH_ROWS), options)
        yield Table(where, _rows(where, batches, data.features.to_dict()), split_from_name(split))


def _needed_columns(where: object, names: list[str], options: ReadOptions) -> list[str]:
    """Return the columns to read. The others stay on disk, as they may hold audio or embeddings."""
    with error_location(where):
        return list(dict.fromkeys(options.layout(names).values()))


def _rows(where: str, batches: Iterable[Any], features: Mapping[str, Any]) -> Iterator[Row]:
    records = (record for batch in batches for record in batch.to_pylist())
    for number, record in enumerate(records, 1):
        cells = {name: _decode_value(value, features.get(name)) for name, value in record.items()}
        yield Row(f"{where}, row {number}", cells)


def _decode_value(value: Any, feature: Any) -> Any:
    """Replace `ClassLabel` numbers by their names, also inside lists and dicts.

    Missing values become None. These are NaN, and a number without a name, such as the -1 that
    Hugging Face gives to an unlabelled row.
    """
    match value, feature:
        case int(), {"_type": "ClassLabel", "names": list(names)}:
            return names[value] if 0 <= value < len(names) else None
        case float(), _ if math.isnan(value):
            return None
        case list(), {"feature": inner} | [inner]:
            return [_decode_value(item, inner) for item in value]
        case dict(), dict():
            return {key: _decode_value(item, feature.get(key)) for key, item in value.items()}
    return value
