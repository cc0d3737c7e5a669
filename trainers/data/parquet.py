"""Serialising a task as one Parquet table, for the cache and for sending to workers."""

from typing import get_args

import pyarrow as pa
import pyarrow.parquet as pq

from trainers.data.task import Example, Slot, Split, Task

_SLOT = pa.struct(
    {"name": pa.string(), "value": pa.string(), "start": pa.int32(), "end": pa.int32()}
)
_SCHEMA = pa.schema(
    {
        "split": pa.string(),
        "text": pa.string(),
        "intent": pa.string(),
        "slots": pa.list_(_SLOT),
    }
)


def task_to_bytes(task: Task) -> bytes:
    records = [
        {"split": split, **row._asdict()}
        for split in get_args(Split)
        for row in getattr(task, split)
    ]
    table = pa.Table.from_pylist(records, _SCHEMA.with_metadata({"task": task.name}))
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return bytes(sink.getvalue())


def task_from_bytes(data: bytes) -> Task:
    file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
    columns = file.read(use_threads=False).to_pydict().values()
    splits: dict[str, list[Example]] = {split: [] for split in get_args(Split)}
    for split, text, intent, slots in zip(*columns, strict=True):
        spans = None if slots is None else tuple(Slot(**slot) for slot in slots)
        splits[split].append(Example(text, intent, spans))
    return Task(file.schema_arrow.metadata[b"task"].decode(), *map(tuple, splits.values()))
