"""Finding a pretrained model, pinning its revision, and loading it."""

import hashlib
import json
import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from trainers.errors import InputError, unknown
from trainers.hashing import digest

SUGGESTED = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "princeton-nlp/sup-simcse-roberta-base",
    "distilbert/distilgpt2",
    "openai-community/gpt2",
)
TEXT_FILES = ["*.json", "*.txt", "*.model"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]
NO_CODE = {"trust_remote_code": False}
COMPLETE = ".everlearn"
"""Marks a cached model as having every file that is needed, so that no run asks the hub again."""


@dataclass(frozen=True)
class Backbone:
    name: str
    """The name on the Hugging Face Hub, or an absolute path."""
    folder: Path
    revision: str

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> "Backbone":
        """A local folder, or a hub model, downloaded only if it is not in the hub's cache."""
        folder = Path(name).expanduser()
        if not folder.is_dir():
            folder = _download(name, revision)
            return cls(name, folder, folder.name)
        if not (folder / "config.json").is_file() or not any(folder.glob("*.safetensors")):
            raise InputError(f"The backbone {name} needs a config.json and safetensors weights.")
        found = _folder_digest(folder)
        if revision not in (None, found):
            raise InputError(f"The backbone in {name} has changed since this run was set up.")
        return cls(str(folder.resolve()), folder.resolve(), found)

    @cached_property
    def config(self) -> dict[str, Any]:
        return json.loads((self.folder / "config.json").read_bytes())

    def require(self, architectures: Collection[str], use: str) -> None:
        if (found := self.config.get("model_type")) not in architectures:
            raise InputError(
                f"The backbone {self.name} is of type {found}, which cannot serve as {use}. "
                f"Supported types: {', '.join(architectures)}."
            )

    def load_model(self, auto_class: str, **options: Any) -> Any:
        """The stock model in float32, in evaluation mode, by a transformers auto class."""
        loader = getattr(_transformers(), auto_class)
        safe = {"use_safetensors": any(self.folder.glob("*.safetensors")), **NO_CODE}
        return loader.from_pretrained(self.folder, dtype="float32", **safe, **options).eval()

    def load_tokenizer(self) -> Any:
        # Text that spells a special token, such as [SEP], stays text.
        return _transformers().AutoTokenizer.from_pretrained(
            self.folder, split_special_tokens=True, **NO_CODE
        )


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download, try_to_load_from_cache, utils

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        for weights in "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin":
            cached = try_to_load_from_cache(name, weights, revision=revision)
            if isinstance(cached, str) and Path(cached).with_name(COMPLETE).exists():
                return Path(cached).parent
        utils.disable_progress_bars()
        # Older hub models have PyTorch weights only, which transformers reads as bare tensors.
        for weights in "model*.safetensors", "pytorch_model.bin":
            patterns = {"allow_patterns": [*TEXT_FILES, weights], "ignore_patterns": OTHER_RUNTIMES}
            folder = Path(snapshot_download(name, revision=revision, **patterns))  # type: ignore[call-overload]
            if any(folder.glob(weights)):
                with suppress(OSError):  # the cache may be read-only
                    (folder / COMPLETE).touch()
                return folder
        reason = "it has no PyTorch weights"
    except (OSError, errors.HFValidationError, errors.HfHubHTTPError) as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
    if name in SUGGESTED:
        raise InputError(f"Cannot download the backbone {name}: {reason}.")
    nearest = str(unknown("model", name, SUGGESTED)).partition(" Choose")[0]
    raise InputError(f"{nearest} It is no folder, and the hub did not supply it: {reason}.")


def _folder_digest(folder: Path) -> str:
    patterns = [*TEXT_FILES, "*.safetensors", "1_Pooling/*.json"]
    files = sorted(file for pattern in patterns for file in folder.glob(pattern))
    return digest([_file_digest(file.resolve(), file.stat().st_mtime_ns) for file in files])


@cache
def _file_digest(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
