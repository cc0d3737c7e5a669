"""Exports a finished stream without its training rows, so that the model can be shared."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from trainers.data.task import Task
from trainers.methods.registry import find_method
from trainers.store.export import export_record, read_record
from trainers.store.folder import Folder
from trainers.store.model import Model
from trainers.store.storage import Store
from trainers.stream.record import Record

PROBES = 20
"""The number of dev rows per task on which a user's method must answer the same without its rows.
"""


def export_without_rows(record: Record, source: Store, path: Path, tasks: Collection[Task]) -> bool:
    """Export a stream to `path` without its training rows, and return whether that worked.

    It returns False if the state still holds the text of a row, or if the method answers
    differently without its rows. The folder must then not be used.
    """
    stored = read_record(source)  # `record` may name another path for a user's method
    export_record(stored, source, path, row_keys=find_method(record.spec.method).row_keys)
    folder = Folder(path)
    manifest = folder.manifest()
    names = {name for task, learned in manifest.tasks.items() for name in (task, *learned.labels)}
    names |= {" ".join(re.sub("[_-]", " ", name).split()) for name in names}
    texts = {row.text for task in tasks for row in task.train + task.dev} - names
    if not texts.isdisjoint(_strings(folder.store.read_json(f"{manifest.state}.json"))):
        return False
    if not (record.plugin and manifest.answers_only):
        return True
    probes = [row.text for task in tasks for row in task.dev[:PROBES]]
    with TemporaryDirectory() as whole:
        export_record(stored, source, whole)
        expected = Model.load(whole, method=record.spec.method).predict(probes)
    try:
        return Model.load(path, method=record.spec.method).predict(probes) == expected
    except Exception:  # a user's method may raise anything when its rows are missing
        return False


def _strings(value: Any) -> Iterator[str]:
    """Yield every string in a JSON value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _strings(item)
