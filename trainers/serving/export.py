"""A finished stream as a model folder. No method's code is run."""

from trainers.errors import InputError
from trainers.models.backbone import Backbone
from trainers.record import Record
from trainers.serving.changes import Outcome, compare
from trainers.serving.folder import Folder, Learned, Location, Manifest
from trainers.serving.model import DIGITS
from trainers.state import State
from trainers.storage import Store


def export_stream(source: Store, model_dir: Location, replace: bool = False) -> Outcome:
    """`source` is the stream's folder. Another model in `model_dir` is kept, unless `replace`."""
    record = Record.read(source)
    if record is None:
        raise InputError(f"There is no stream in {source.root}{source.folder}.")
    if not record.finished:
        raise InputError("That stream has not finished. Run its command again to finish it.")
    if not record.has_state(source):
        raise InputError("That stream's weights were not kept. A sweep keeps those of its best.")
    spec, folder, state = record.spec, Folder(model_dir), State.load(source, record.state_name)
    labels = state.data.get("intents") or state.data.get("words") or {}
    manifest = Manifest(
        **spec.model_dump(include={"method", "target", "settings", "revision", "seed"}),
        stream=spec.key,
        tasks={
            task: Learned(
                labels=sorted(labels.get(task, ())),
                threshold=round(record.closing.thresholds[task], DIGITS),
            )
            for task in spec.order
        },
    )
    with folder.writing():
        if folder.has_model and not replace and folder.manifest().stream != spec.key:
            raise InputError(f"{folder.path} holds another model. To replace it, add --replace.")
        folder.commit(manifest, state, Backbone.find(spec.settings["backbone"], spec.revision))
    return compare(folder.path, None, manifest, dict.fromkeys(spec.order, (0, 0)), [])
