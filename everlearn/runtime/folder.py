"""A packed model on disk. Its manifest is replaced last, so a reader never sees half a model."""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from trainers.answering.text import Wording
from trainers.errors import InputError, summarise
from trainers.store.manifest import PACKED, Manifest

FORMAT = 1
Part = Literal["encoder.onnx", "tokenizer.json", "arrays.safetensors"]
PART_FILE = re.compile(r"(encoder|tokenizer|arrays)-[0-9a-f]{20}\.\w+")


class PackedManifest(BaseModel):
    format: int = FORMAT
    precision: Literal["int8", "float32"]
    model: Manifest
    """Of the model that it was made from."""
    wording: Wording
    intents: dict[str, list[str]]
    """Each task's, in the order of its heads' columns."""
    slot_types: dict[str, list[str]]
    parts: dict[Part, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]
    """The SHA-256 of each."""

    def file(self, part: Part) -> str:
        return part.replace(".", f"-{self.parts[part][:20]}.")


def read_manifest(folder: Path) -> PackedManifest:
    try:
        document = json.loads(_read(folder, PACKED))
        if document["format"] > FORMAT:
            raise InputError(f"{folder} was packed by a later Everlearn: upgrade to open it.")
        return PackedManifest.model_validate(document)
    except InputError:
        raise
    except Exception as error:
        raise damaged(folder, PACKED, f"cannot be loaded ({summarise(error)})") from error


def read_part(folder: Path, manifest: PackedManifest, part: Part) -> bytes:
    if part not in manifest.parts:
        raise damaged(folder, PACKED, f"does not list {part}")
    content = _read(folder, manifest.file(part))
    if hashlib.sha256(content).hexdigest() != manifest.parts[part]:
        raise damaged(folder, manifest.file(part), "has changed since it was written")
    return content


def damaged(folder: Path, name: str, cause: str) -> InputError:
    return InputError(f"The packed model in {folder} is damaged: {name} {cause}.")


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except FileNotFoundError:
        if name == PACKED:
            raise InputError(f"{folder} is not a packed model: it has no {PACKED}.") from None
        raise damaged(folder, name, "is missing") from None
    except OSError as error:
        raise InputError(f"Cannot read {folder / name}: {error.strerror}.") from error
