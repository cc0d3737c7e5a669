"""Loads either a model folder or a packed model. Only a model folder needs torch."""

from collections.abc import Iterable
from pathlib import Path

from trainers.answering.answers import Answer, Answering
from trainers.errors import InputError
from trainers.store.manifest import MANIFEST, PACKED, Location, not_a_model

Loadable = Answering | Location


def load(
    path: Location, *, device: str = "cpu", method: str | None = None, precision: str = "float32"
) -> Answering:
    """Load a model folder or a packed model.

    If a method of your own made the model, give it in `method` as "FILE.py:NAME".
    """
    if (Path(path).expanduser() / PACKED).is_file():
        from everlearn.runtime import PackedModel

        if device != "cpu":
            raise InputError(f"A packed model runs on the CPU, not on {device!r}.")
        return PackedModel.load(path)
    if not ((folder := Path(path).expanduser()) / MANIFEST).exists():
        raise not_a_model(folder.resolve())
    from trainers.store.model import Model

    return Model.load(path, device=device, method=method, precision=precision)


def ensure_loaded(model: Loadable) -> Answering:
    """Return the model, after loading it if it was given as a path."""
    return model if isinstance(model, Answering) else load(model)


def predict(
    model: Loadable,
    texts: str | Iterable[str],
    task: str | None = None,
    threshold: float | None = None,
    top_k: int | None = None,
) -> Answer | list[Answer]:
    """Predict as `Model.predict` does. To predict more than once, `load` the model first."""
    return ensure_loaded(model).predict(texts, task, threshold, top_k)
