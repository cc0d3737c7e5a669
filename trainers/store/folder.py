"""Reads and writes a model folder: a manifest, the learned state and a copy of the backbone.

The manifest is replaced last and atomically, so an interrupted save leaves the old model.
"""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch

from trainers.errors import InputError, summarise
from trainers.hashing import digest, file_digest, syntax_digest
from trainers.models.backbone import Backbone
from trainers.store.backbone_copy import check_copy, copied_files, copy_backbone
from trainers.store.card import withdraw_scores
from trainers.store.formats import read_document
from trainers.store.manifest import MANIFEST, PACKED, Location, Manifest, damaged, not_a_model
from trainers.store.state import State
from trainers.store.storage import Store

LOCK = "everlearn"
FIRST_SAVE = "everlearn.saving"
"""A file that exists while a folder's first save is in progress.

With it, parts without a manifest are leftovers that may be deleted. Without it, they may be all
that remains of a real model, so they are protected.
"""
_PART = re.compile(r"(state|backbone|method)-[0-9a-f]{20}(\..+)?|everlearn\.\w+\..+\.partial")
"""Matches the names of the files and folders that a save writes, other than the manifest."""


class Folder:
    """The files of one model folder. `Model` builds a working model from them."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path).expanduser().resolve()
        self.store = Store(str(self.path))

    @property
    def has_model(self) -> bool:
        return (self.path / MANIFEST).is_file()

    # Reading

    def manifest(self) -> Manifest:
        if not self.has_model:
            self._refuse_packed()
            raise not_a_model(self.path)
        with self.reading(MANIFEST):
            data = (self.path / MANIFEST).read_bytes()
            return Manifest.model_validate(read_document(data, "model", self.path))

    def open(self, manifest: Manifest) -> tuple[Backbone, State]:
        """Load the backbone and the state that a manifest names, after checking their checksums."""
        copy = self.path / manifest.backbone
        backbone = Backbone(manifest.settings["backbone"], copy, manifest.revision)
        with self.reading(manifest.backbone):
            check_copy(backbone)
        for name in (name for name in manifest.files if name.startswith(manifest.backbone)):
            with self.reading(name):
                if file_digest(self.path / name) != manifest.files[name]:
                    raise damaged(self.path, name, "has changed since it was written")
        with self.reading(manifest.state):
            return backbone, State.load(self.store, manifest.state, manifest.files)

    def plugin_copy(self, manifest: Manifest) -> Path:
        """Return the path of the copy of the user's method file. It is never run unasked."""
        return self.path / f"method-{manifest.plugin}.py"

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Turn any error from loading the file `name` into an `InputError` that names the file."""
        try:
            yield
        except (InputError, MemoryError, torch.OutOfMemoryError):
            raise
        except FileNotFoundError as error:
            raise damaged(self.path, name, "is missing") from error
        except PermissionError as error:
            raise InputError(f"Cannot read {self.path / name}: {error.strerror}.") from error
        except Exception as error:
            raise damaged(self.path, name, f"cannot be loaded ({summarise(error)})") from error

    # Writing

    @contextmanager
    def writing(self, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Hold the folder's write lock. The folder must hold a model, or be empty or absent."""
        absent = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._check_writable()
        except OSError as error:
            raise InputError(f"Cannot keep a model in {self.path}: {error.strerror}.") from error
        with self.store.lock(LOCK, waiting):
            try:
                yield
            finally:
                if absent and not self.has_model:
                    self.store.delete(f"{LOCK}.lock")
                    with suppress(OSError):
                        self.path.rmdir()

    def _refuse_packed(self) -> None:
        if (self.path / PACKED).is_file():
            raise InputError(
                f"{self.path} is a packed model, which only answers. Use its original."
            )

    def _check_writable(self) -> None:
        self._refuse_packed()
        names = {entry.name for entry in self.path.iterdir()} - {f"{LOCK}.lock"}
        if self.has_model:
            self.manifest()
        elif not all(map(_PART.fullmatch, names - {FIRST_SAVE})):
            raise InputError(f"{self.path} holds other files, and no model. Name a new folder.")
        elif names and FIRST_SAVE not in names:
            raise InputError(
                f"{self.path} holds the parts of a model, but not its {MANIFEST}. "
                "Put that file back, or name a new folder."
            )
        if not os.access(self.path, os.W_OK):
            raise InputError(f"Cannot keep a model in {self.path}: it is read-only.")

    def commit(self, manifest: Manifest, state: State, backbone: Backbone) -> None:
        """Replace the model, then delete the old one's parts. Call it inside `writing`."""
        before, old = set(self.path.iterdir()), self.manifest() if self.has_model else None
        try:
            if not old:
                (self.path / FIRST_SAVE).touch()
            self._write_parts(manifest, state, backbone, old)
            self.store.write(MANIFEST, manifest.model_dump_json(indent=1).encode())
        except BaseException:
            if not self.has_model or self.manifest() == old:
                self._delete(set(self.path.iterdir()) - before)
            raise
        if old and old.stream != manifest.stream:
            withdraw_scores(self.store)
        used = manifest.state, manifest.backbone, self.plugin_copy(manifest).stem
        self._delete({entry for entry in self.path.iterdir() if entry.stem not in used})

    def _write_parts(
        self, manifest: Manifest, state: State, backbone: Backbone, old: Manifest | None
    ) -> None:
        """Write the new parts under unused names, and record them in `manifest`."""
        if backbone.folder != self.path / manifest.backbone:
            manifest.backbone = f"backbone-{digest(uuid.uuid4().hex)}"
            copy_backbone(backbone, self.path / manifest.backbone)
        manifest.state = f"state-{digest(uuid.uuid4().hex)}"
        old_files = list(self.path.glob(f"{old.state}.*")) if old else []
        manifest.files = state.save(
            replace(self.store, mode=0o600) if old_files else self.store, manifest.state
        )
        for old_file in old_files:  # a state holds training text, so it keeps the old permissions
            with suppress(FileNotFoundError):
                _copy_permissions(old_file, old_file.with_stem(manifest.state))
        known = old.files if old else {}
        for file in copied_files(self.path / manifest.backbone):
            name = f"{manifest.backbone}/{file}"
            manifest.files[name] = known.get(name) or file_digest(self.path / name)
        self._copy_plugin(manifest)

    def _copy_plugin(self, manifest: Manifest) -> None:
        """Copy the user's method file into the folder, if it is still the code that was run."""
        file = Path(manifest.method.rpartition(":")[0])
        if manifest.plugin and file.suffix == ".py":
            with suppress(OSError, SyntaxError, ValueError):  # it has moved, or is being edited
                if syntax_digest([source := file.read_text("utf-8")]) == manifest.plugin:
                    self.store.write(self.plugin_copy(manifest).name, source.encode())

    def _delete(self, entries: set[Path]) -> None:
        """Delete those of the entries that a save wrote. The user's own files are left alone."""
        for entry in sorted(entries, key=lambda entry: entry.name == FIRST_SAVE):
            if _PART.fullmatch(entry.name) or entry.name == FIRST_SAVE:
                if entry.is_dir():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    """Copy a file's owner, group, mode and access list.

    If the group cannot be copied, the new file's group gets no permissions.
    """
    old_stat = old.stat()
    with suppress(PermissionError):
        os.chown(new, -1, old_stat.st_gid)
        os.chown(new, old_stat.st_uid, -1)
    if new.stat().st_gid == old_stat.st_gid:
        shutil.copystat(old, new)
        os.utime(new)
    else:
        new.chmod(old_stat.st_mode & 0o707)
