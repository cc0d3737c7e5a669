"""Finding a pretrained model, pinning its revision, and checking its files as it is loaded."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from trainers.errors import BackboneError, InputError, summarise
from trainers.hashing import digest, file_digest
from trainers.models.hub import TEXT_FILES, snapshot

NO_CODE = {"trust_remote_code": False}
VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class Backbone:
    """A pretrained model's files, at a fixed revision."""

    name: str
    """The name on the Hugging Face Hub, or an absolute path."""
    folder: Path
    revision: str
    """The Hub's commit hash, or a digest of a local folder's files."""
    pooling_only: bool = False
    """Whether to ignore a sentence-transformers model's prompt and dense layers."""

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> "Backbone":
        """Find a local folder or a Hub model. A Hub model is downloaded unless it is cached."""
        folder = Path(name).expanduser()
        if not folder.is_dir():
            folder = snapshot(name, revision)
            found = cls(name, folder, folder.name)
        elif any(folder.glob("*.safetensors")):
            found = cls(str(folder.resolve()), folder.resolve(), _folder_digest(folder))
            if revision not in (None, found.revision, _folder_digest(folder, dense=False)):
                raise InputError(f"The backbone in {name} has changed since this run was set up.")
        else:
            raise InputError(f"The backbone {name} needs its weights in model.safetensors.")
        found.check_files()
        return found

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.read_json("config.json")

    def read_json(self, name: str) -> Any:
        try:
            return json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError) as error:
            cause = "is missing" if isinstance(error, FileNotFoundError) else "cannot be read"
            raise self.damaged(name, cause) from error

    def damaged(self, name: str, cause: str) -> BackboneError:
        """Build the error for a damaged file. `cause` completes a sentence about that file."""
        return BackboneError(f"The backbone {self.name} is damaged: {self.folder / name} {cause}.")

    @cached_property
    def weight_files(self) -> list[str]:
        if (self.folder / INDEX).is_file():
            return sorted(set(self.read_json(INDEX)["weight_map"].values()))
        pickled = (self.folder / "pytorch_model.bin").is_file()
        if pickled and not any(self.folder.glob("*.safetensors")):
            return ["pytorch_model.bin"]
        return [self.config.get("transformers_weights") or "model.safetensors"]

    def check_files(self) -> None:
        """Raise if a file is missing or truncated. Bad contents are found on loading."""
        if not any(any(self.folder.glob(pattern)) for pattern in VOCABULARIES):
            raise self.damaged("tokenizer.json", "is missing")
        if (self.folder / "modules.json").is_file():
            for module in self.read_json("modules.json"):
                if module["type"].endswith("Pooling"):
                    self.read_json(f"{module['path']}/config.json")
        for name in self.weight_files:
            if not (self.folder / name).is_file():
                raise self.damaged(name, "is missing")
            if name.endswith(".safetensors"):
                try:
                    safe_open(self.folder / name, "numpy")
                except SafetensorError as error:
                    raise self.damaged(name, "is cut or corrupt") from error

    @property
    def is_causal(self) -> bool:
        """Whether it was saved as a causal language model."""
        names = self.config.get("architectures") or ()
        return any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in names)

    def load_model(self, auto_class: str, optional: str | tuple[()] = (), **options: Any) -> Any:
        """Load the model through a transformers auto class, in float32 and evaluation mode.

        Missing weights are an error, since transformers would replace them with random ones. Only
        those whose names begin with `optional` may be missing.
        """
        file = self.weight_files[0] if len(self.weight_files) == 1 else INDEX
        options |= {"use_safetensors": file != "pytorch_model.bin", **NO_CODE}
        with self.loading(file):
            model, report = getattr(_transformers(), auto_class).from_pretrained(
                self.folder, dtype="float32", output_loading_info=True, **options
            )
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(optional)):
            raise self.damaged(file, f"lacks {len(missing)} weight(s), such as {missing[0]}")
        for name, weight in model.named_parameters():
            if weight.ndim == 2 and len(weight) > 2 and not (weight[-1].any() or weight.any()):
                raise self.damaged(file, f"has only zeros for {name}")
        return model.eval()

    def load_tokenizer(self) -> Any:
        """Load the tokenizer, set to treat text such as "[SEP]" as plain text."""
        with self.loading("tokenizer.json"):
            tokenizer = _transformers().AutoTokenizer.from_pretrained(
                self.folder, split_special_tokens=True, **NO_CODE
            )
        if 2 * len(tokenizer) < self.config.get("vocab_size", 0) and len(tokenizer) < 256:
            raise self.damaged("tokenizer.json", "is missing, or has almost no vocabulary")
        return tokenizer

    @contextmanager
    def loading(self, name: str) -> Iterator[None]:
        """Turn a loader's exception into an error that names a file.

        It names a JSON file that cannot be parsed if there is one, and otherwise `name`.
        """
        try:
            yield
        except (MemoryError, ImportError):
            raise
        except Exception as error:
            for file in sorted(self.folder.glob("*.json")):
                self.read_json(file.name)
            raise self.damaged(name, f"cannot be loaded ({summarise(error)})") from error


def _transformers() -> Any:
    """Import transformers on first use, with its logging and progress bars turned off."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _folder_digest(folder: Path, dense: bool = True) -> str:
    """Digest a local model's files. Format 1 used digests without the `dense` layers."""
    patterns = [*TEXT_FILES, "*.safetensors", "1_Pooling/*.json", *["*_Dense/*"] * dense]
    files = sorted(file for pattern in patterns for file in folder.glob(pattern))
    return digest([_cached_digest(file.resolve(), file.stat().st_ctime_ns) for file in files])


@cache
def _cached_digest(path: Path, changed: int) -> str:
    """Digest a file. `changed` is its change time, and serves only to invalidate the cache."""
    return file_digest(path)
