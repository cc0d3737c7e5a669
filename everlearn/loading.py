"""Opening a model folder or a packed one. Only the first loads torch."""

from collections.abc import Iterable
from pathlib import Path

from trainers.answering.answers import Answer, Answering
from trainers.errors import InputError
from trainers.store.manifest import MANIFEST, PACKED, Location

Loadable = Answering | Location


def load(
    path: Location, *, device: str = "cpu", method: str | None = None, precision: str = "float32"
) -> Answering:
    """Open a model folder or a packed one. Name a method of your own in `method`."""
    if (Path(path).expanduser() / PACKED).is_file():
        from everlearn.runtime import PackedModel

        if device != "cpu":
            raise InputError(f"A packed model runs on the CPU, not on {device!r}.")
        return PackedModel.load(path)
    if not (Path(path).expanduser() / MANIFEST).exists():
        raise InputError(f"{Path(path).resolve()} is not an Everlearn model: it has no {MANIFEST}.")
    from trainers.store.model import Model

    return Model.load(path, device=device, method=method, precision=precision)


def loaded(model: Loadable) -> Answering:
    return model if isinstance(model, Answering) else load(model)


def predict(
    model: Loadable,
    texts: str | Iterable[str],
    task: str | None = None,
    threshold: float | None = None,
    top_k: int | None = None,
) -> Answer | list[Answer]:
    """As `Model.predict`. For more than one call, `load` the model first."""
    return loaded(model).predict(texts, task, threshold, top_k)
