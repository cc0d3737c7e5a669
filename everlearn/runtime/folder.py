"""Reads the files of a packed model.

The manifest is written last, so a reader never sees a half-written model.
"""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from trainers.answering.text import TextPreprocessor
from trainers.errors import InputError, summarise
from trainers.store.formats import PACKED_FORMAT, read_document
from trainers.store.manifest import PACKED, Manifest, damaged

Part = Literal["encoder.onnx", "tokenizer.json", "arrays.safetensors"]
PART_FILE = re.compile(r"(encoder|tokenizer|arrays)-[0-9a-f]{20}\.\w+")


class PackedManifest(BaseModel):
    """The content of `everlearn-packed.json`."""

    format: int = PACKED_FORMAT
    precision: Literal["int8", "float32"]
    model: Manifest
    """The manifest of the model that was packed."""
    wording: TextPreprocessor
    intents: dict[str, list[str]]
    """Each task's intents, in the order of its heads' columns."""
    slot_types: dict[str, list[str]]
    parts: dict[Part, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]
    """The SHA-256 of each part."""

    def file(self, part: Part) -> str:
        """Return a part's file name, which includes the start of its SHA-256."""
        return part.replace(".", f"-{self.parts[part][:20]}.")


def read_manifest(folder: Path) -> PackedManifest:
    try:
        return PackedManifest.model_validate(read_document(_read(folder, PACKED), "packed", folder))
    except InputError:
        raise
    except Exception as error:
        raise damaged(folder, PACKED, f"cannot be loaded ({summarise(error)})") from error


def read_part(folder: Path, manifest: PackedManifest, part: Part) -> bytes:
    """Return a part's content, after checking it against the manifest's SHA-256."""
    if part not in manifest.parts:
        raise damaged(folder, PACKED, f"does not list {part}")
    content = _read(folder, manifest.file(part))
    if hashlib.sha256(content).hexdigest() != manifest.parts[part]:
        raise damaged(folder, manifest.file(part), "has changed since it was written")
    return content


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except FileNotFoundError:
        if name == PACKED:
            raise InputError(f"{folder} is not a packed model: it has no {PACKED}.") from None
        raise damaged(folder, name, "is missing") from None
    except OSError as error:
        raise InputError(f"Cannot read {folder / name}: {error.strerror}.") from error
