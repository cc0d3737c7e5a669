"""Loads a model folder as a torch model."""

from collections.abc import Sequence
from typing import Self

import torch

from trainers.answering.answers import Answering, Ranked, Serving
from trainers.data.task import Rows
from trainers.errors import InputError
from trainers.methods.base import Context, Method, Prediction, initialise
from trainers.methods.registry import find_method, plugin_digest
from trainers.models import gpus
from trainers.models.backbone import Backbone
from trainers.models.precision import DTYPES, resolve_precision
from trainers.store.folder import Folder
from trainers.store.manifest import MANIFEST, Location, Manifest


class Model(Answering):
    """A method with its learned state and its manifest. It can predict and be trained further."""

    def __init__(
        self,
        manifest: Manifest,
        backbone: Backbone,
        device: str = "cpu",
        method: str | None = None,
        precision: str = "float32",
    ) -> None:
        """Create an untrained model. `method` is the user's reference to a method of their own."""
        super().__init__(manifest)
        self._method_class = _trusted_method(manifest, method)
        manifest.plugin = plugin_digest(self._method_class)
        where = _device(device)
        self.precision = resolve_precision(precision, device)
        dtype = DTYPES[self.precision]
        given = backbone, manifest.seed, manifest.target, where
        self._context = Context(*given, dtype=dtype, protocol=manifest.protocol)
        self.reset()

    @classmethod
    def load(
        cls,
        path: Location,
        *,
        device: str = "cpu",
        method: str | None = None,
        precision: str = "float32",
    ) -> Self:
        """Open a model folder. If it was made by a method of your own, name that in `method`."""
        folder = Folder(path)
        while True:
            manifest = folder.manifest()
            try:
                _check_plugin(folder, manifest, _trusted_method(manifest, method))
                backbone, state = folder.open(manifest)
                with folder.reading(manifest.state):
                    model = cls(manifest.model_copy(deep=True), backbone, device, method, precision)
                    model.method.restore(state)
                return model
            except InputError:
                if folder.manifest() == manifest:  # if it was replaced meanwhile, try again
                    raise

    def reset(self) -> None:
        """Replace the method with an untrained one."""
        settings = self._method_class.Settings.parse(self.manifest.settings)
        self.method = initialise(self._method_class, settings, self._context)

    @property
    def serving(self) -> Serving:
        return self.method

    def kept_rows(self) -> dict[str, Rows]:
        return self.method.kept_rows()

    @torch.no_grad()
    def _predict(
        self, texts: Sequence[str], task: str | None, top_k: int | None
    ) -> tuple[list[Prediction], list[list[Ranked]]]:
        return super()._predict(texts, task, top_k)


def _trusted_method(manifest: Manifest, given: str | None) -> type[Method]:
    """Return the model's method class.

    A manifest may name an installed method, but only the user may name a file or module to import.
    """
    place, _, name = manifest.method.rpartition(":")
    if place and ":" not in (given or ""):
        raise InputError(
            f"This model needs the method {manifest.method}, and code that a model names is never "
            f"run. If you trust that code, name it yourself: --method FILE.py:{name}"
        )
    method_class = find_method(given or name)
    if method_class.name.lower() != name.lower():
        raise InputError(f"This model's method is {name}, not {method_class.name}.")
    return method_class


def _check_plugin(folder: Folder, manifest: Manifest, method_class: type[Method]) -> None:
    """Refuse a user's method whose code has changed, because it could give different answers."""
    if manifest.plugin not in (None, plugin_digest(method_class)):
        copy = folder.plugin_copy(manifest)
        original = (
            f"--method {copy}:{method_class.name}" if copy.is_file() else "the version that made it"
        )
        raise InputError(
            f"The code of {method_class.name} has changed since it made this model. "
            f"Use {original}. To accept the answers of the new code, "
            f'delete the line "plugin" from {MANIFEST}.'
        )


def _device(name: str) -> torch.device:
    if name not in ("cpu", "cuda"):
        raise InputError(f"The device must be cpu or cuda, not {name!r}.")
    return torch.device(gpus.select() if name == "cuda" else name)
