"""A model on disk: a manifest, the state that it names, and a copy of the backbone.

The manifest is replaced last and in one step, so a save cut short leaves the old model.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel, Field

from trainers.data.task import Target
from trainers.errors import InputError, unknown
from trainers.hashing import digest
from trainers.models.backbone import Backbone
from trainers.models.encoder import ARCHITECTURES, pooling_of
from trainers.state import State
from trainers.storage import Store

FORMAT = 1
MANIFEST = "everlearn.json"
LOCK = "everlearn"
_PART = re.compile(r"(state|backbone)-[0-9a-f]{20}(\..+)?|everlearn\.json\..+\.partial")
_BACKBONE_FILES = (
    *("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "model*.safetensors", "model.safetensors.index.json"),
)
Location = str | os.PathLike[str]


class Learned(BaseModel):
    """One task of a model."""

    labels: list[str]
    """Its intents, or its slot types."""
    threshold: float
    """The confidence below which an utterance is out of its scope."""


class Manifest(BaseModel):
    format: int = FORMAT
    method: str
    target: Target
    settings: dict[str, Any]
    revision: str
    """Of the backbone."""
    seed: int = 0
    preset: str | None = None
    stream: str | None = None
    """The key of the stream that it was exported from, until it is changed."""
    tasks: dict[str, Learned] = {}
    state: str = Field(default="", pattern=r"^(state-[0-9a-f]{20})?$")
    backbone: str = Field(default="", pattern=r"^(backbone-[0-9a-f]{20})?$")

    def task_named(self, name: str) -> str | None:
        """The task of that name, if need be in another letter case."""
        alike = (task for task in self.tasks if task.casefold() == name.casefold())
        return name if name in self.tasks else next(alike, None)

    def require_task(self, name: str) -> str:
        if (found := self.task_named(name)) is None:
            raise unknown("task", name, self.tasks)
        return found


class Folder:
    def __init__(self, path: Location) -> None:
        self.path = Path(path).expanduser().resolve()
        self.store = Store(str(self.path))

    @property
    def has_model(self) -> bool:
        return (self.path / MANIFEST).is_file()

    def manifest(self) -> Manifest:
        if not self.has_model:
            raise InputError(f"{self.path} is not an Everlearn model: it has no {MANIFEST}.")
        with self.reading():
            found = json.loads((self.path / MANIFEST).read_bytes())
            if found["format"] > FORMAT:
                raise InputError(f"{self.path} is from a later Everlearn: upgrade to open it.")
            return Manifest.model_validate(found)

    def backbone(self, manifest: Manifest) -> Backbone:
        copy = self.path / manifest.backbone
        if not any(copy.glob("model*.safetensors")):
            raise InputError(f"The model in {self.path} is damaged: it lacks its backbone.")
        backbone = Backbone(manifest.settings["backbone"], copy, manifest.revision)
        if _leads_elsewhere(backbone):
            raise InputError(f"The backbone in {self.path} names weights that are not safetensors.")
        return backbone

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report whatever a damaged file makes a loader raise as bad input."""
        try:
            yield
        except (InputError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise InputError(f"The model in {self.path} is damaged ({reason}).") from error

    @contextmanager
    def writing(self, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keep other writers out. The folder must be a model, empty or absent."""
        absent = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            names = {entry.name for entry in self.path.iterdir()} - {f"{LOCK}.lock"}
        except OSError as error:
            raise InputError(f"Cannot keep a model in {self.path}: {error.strerror}.") from error
        if self.has_model:
            self.manifest()
        elif not all(map(_PART.fullmatch, names)):
            raise InputError(f"{self.path} holds other files, and no model. Name a new folder.")
        if not os.access(self.path, os.W_OK):
            raise InputError(f"Cannot keep a model in {self.path}: it is read-only.")
        with self.store.lock(LOCK, waiting):
            try:
                yield
            finally:
                self._sweep()
                if absent and not self.has_model:
                    self.store.delete(f"{LOCK}.lock")
                    with suppress(OSError):
                        self.path.rmdir()

    def commit(self, manifest: Manifest, state: State, backbone: Backbone) -> None:
        """Replace the model. Call it while `writing`."""
        store = self.store
        for old in self.path.glob("state-*"):  # they hold the training text: let no one new read it
            store = replace(store, mode=store.mode & old.stat().st_mode)
        manifest.state = f"state-{digest(uuid.uuid4().hex)}"
        if backbone.folder.parent != self.path or backbone.folder.name != manifest.backbone:
            manifest.backbone = f"backbone-{digest(uuid.uuid4().hex)}"
            _copy_backbone(backbone, self.path / manifest.backbone)
        state.save(store, manifest.state)
        store.write(MANIFEST, manifest.model_dump_json(indent=1).encode())

    def _sweep(self) -> None:
        """Delete what the manifest does not name: the last model, or a save that was cut short."""
        manifest = self.manifest() if self.has_model else None
        used = (manifest.state, manifest.backbone) if manifest else ()
        for entry in self.path.iterdir():
            if _PART.fullmatch(entry.name) and entry.stem not in used:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _leads_elsewhere(backbone: Backbone) -> bool:
    """Whether its files would send transformers to other weights, which could be a pickle."""
    indexes = (json.loads(file.read_bytes()) for file in backbone.folder.glob("*.index.json"))
    named = [name for index in indexes for name in index["weight_map"].values()]
    named.append(backbone.config.get("transformers_weights") or "model.safetensors")
    adapted = (backbone.folder / "adapter_config.json").exists()
    return adapted or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in named)


def _copy_backbone(backbone: Backbone, copy: Path) -> None:
    """As safetensors and JSON, whatever it came as, and with its way of pooling written down."""
    copy.mkdir()
    for pattern in _BACKBONE_FILES:
        for file in backbone.folder.glob(pattern):
            shutil.copyfile(file, copy / file.name)
    if not (copy / "tokenizer.json").exists():
        backbone.load_tokenizer().save_pretrained(copy)
    if not any(copy.glob("*.safetensors")):
        weights = torch.load(backbone.folder / "pytorch_model.bin", "cpu", weights_only=True)
        apart = {name: tensor.contiguous().clone() for name, tensor in weights.items()}
        (copy / "model.safetensors").write_bytes(safetensors.torch.save(apart, {"format": "pt"}))
    if backbone.config["model_type"] in ARCHITECTURES:
        mode = "mean" if pooling_of(backbone) == "mean" else "cls"
        Store(str(copy / "1_Pooling")).write_json("config.json", {"pooling_mode": mode})
    for file in filter(Path.is_file, copy.iterdir()):
        with file.open("rb+") as written:
            os.fsync(written.fileno())
