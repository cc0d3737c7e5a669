"""Limits on the size of Arrow and Parquet data, which can grow greatly when it is decoded."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from trainers.data.files import limits
from trainers.data.files.columns import ReadOptions

_VALUE_BYTES = 4
"""The least memory that a value is assumed to take, even if it is empty."""


def size_checked(where: object, batches: Iterable[Any], options: ReadOptions) -> Iterator[Any]:
    """Yield the batches, and raise `InputError` when those in memory exceed the size limit.

    Labelled rows are all kept, so their sizes are added up. Unlabelled rows are streamed, so each
    batch is checked separately.
    """
    total = 0
    for batch in batches:
        total = sum(map(_unpacked_size, batch.columns), total if options.needs_labels else 0)
        limits.check(where, total, limits.FILE_BYTES, "bytes of unpacked rows")
        yield batch


def check_column_sizes(path: Path, metadata: Any, needed: list[str]) -> list[str]:
    """Check the needed columns' sizes in a Parquet file, and return the dictionary-encoded ones.

    Such a column stores a repeated string once. Reading it as a dictionary lets its full size be
    measured before the repeats are expanded.
    """
    has_dictionary: dict[str, bool] = {}
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            name = chunk.path_in_schema  # A nested column has a path such as `tokens.list.element`.
            if any(name == column or name.startswith(f"{column}.") for column in needed):
                size = max(chunk.total_uncompressed_size, _VALUE_BYTES * chunk.num_values)
                limits.check(path, size, limits.FILE_BYTES, "bytes in a row group's column")
                delta = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
                has_dictionary[name] = (
                    has_dictionary.get(name, True) and chunk.has_dictionary_page and not delta
                )
    return [name for name in has_dictionary if has_dictionary[name]]


def _unpacked_size(array: Any) -> int:
    """Estimate the bytes that an Arrow array takes once its repeated values are expanded."""
    from pyarrow import ChunkedArray, StructArray, compute, types

    size = _VALUE_BYTES * len(array)
    if isinstance(array, ChunkedArray):
        return sum(map(_unpacked_size, array.chunks))
    if isinstance(array, StructArray):
        return sum(map(_unpacked_size, array.flatten()))
    if hasattr(array, "value_lengths") and not types.is_map(array.type):
        return size + _unpacked_size(array.flatten())
    if types.is_dictionary(array.type) and not types.is_primitive(array.type.value_type):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return size + (compute.sum(lengths).as_py() or 0)
    return size + array.nbytes
