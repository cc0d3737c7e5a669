"""Converts a finished stream to a model folder, without running any method's code."""

import dataclasses
from collections.abc import Collection

from trainers.errors import InputError
from trainers.models.backbone import Backbone
from trainers.store.folder import Folder
from trainers.store.manifest import DIGITS, Location, Manifest, TaskInfo
from trainers.store.state import State
from trainers.store.storage import Store
from trainers.stream.record import Record


def read_record(source: Store) -> Record:
    """Return the record in a stream's folder. Raises `InputError` if there is none."""
    record = Record.read(source)
    if record is None:
        raise InputError(f"There is no stream in {source.root}{source.folder}.")
    return record


def export_stream(source: Store, model_dir: Location) -> Manifest:
    """Write the model of the stream in the folder `source` to `model_dir`."""
    return export_record(read_record(source), source, model_dir)


def export_record(
    record: Record,
    source: Store,
    model_dir: Location,
    replace: bool = False,
    row_keys: Collection[str] = (),
) -> Manifest:
    """Export a stream whose record has already been read from the folder `source`.

    Another model in `model_dir` is an error, unless `replace` is set. The training rows under
    `row_keys` in the state are left out, and the exported model can then only predict.
    """
    if not record.finished:
        raise InputError("That stream has not finished. Run its command again to finish it.")
    if not record.has_state(source):
        raise InputError(
            "That stream's weights were not kept: a sweep, and `clean`, keep those of the best."
        )
    spec, folder = record.spec, Folder(model_dir)
    state = State.load(source, record.state_name, record.state_digests)
    manifest = _manifest(record, state)
    for key in row_keys:
        rows = state.data[key]
        state.data[key] = {task: [] for task in rows} if isinstance(rows, dict) else []
        manifest.answers_only |= state.data[key] != rows
    with folder.writing():
        if folder.has_model and not replace and folder.manifest().stream != manifest.stream:
            raise InputError(f"{folder.path} holds another model. To replace it, add --replace.")
        backbone = Backbone.find(spec.settings["backbone"], spec.revision)
        folder.commit(
            manifest, state, dataclasses.replace(backbone, pooling_only=record.pooling_only)
        )
    return manifest


def _manifest(record: Record, state: State) -> Manifest:
    spec, closing = record.spec, record.closing
    # A record of format 1 has no labels. The two built-in families keep them in their states.
    labels = closing.labels or state.data.get("intents") or state.data.get("words") or {}
    return Manifest(
        **spec.model_dump(
            include={"method", "target", "settings", "revision", "seed", "precision", "protocol"}
        ),
        plugin=record.plugin,
        stream=record.key,
        tasks={
            task: TaskInfo(
                labels=sorted(labels.get(task, ())),
                slot_types=closing.slot_types.get(task, []),
                threshold=round(closing.thresholds[task], DIGITS),
                exponents=closing.exponents.get(task, {}),
            )
            for task in spec.order
        },
    )
