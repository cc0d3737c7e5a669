"""Downloading a model from the Hugging Face Hub, and checking that its cache is complete."""

import logging
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors, utils

from trainers.errors import InputError, unknown

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SUGGESTED = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    MULTILINGUAL,
    "princeton-nlp/sup-simcse-roberta-base",
    "distilbert/distilgpt2",
    "openai-community/gpt2",
)
TEXT_FILES = ["*.json", "*.txt", "*.model"]
WEIGHTS = ("model*.safetensors", "pytorch_model.bin")
"""The weight files, in order of preference. Older models have only the second kind, from which
transformers loads tensors and no code."""
DENSE_LAYERS = ["*_Dense/*"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


def snapshot(name: str, revision: str | None) -> Path:
    """Return the model's cached folder.

    The Hub is contacted only for missing or truncated files.
    """
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    utils.disable_progress_bars()
    try:
        if (folder := _cached(name, revision)) and _missing_files(name, folder) == []:
            return folder
        return _download(name, revision)
    except errors.HFValidationError as error:
        reason, folder = str(error).rstrip("."), None
    except Exception as error:  # an interrupted download raises its HTTP client's own errors
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        folder = _cached(name, revision)
    if folder and (lacking := _missing_files(name, folder)):
        reason += f". The cache lacks all or part of {folder / lacking[0]}"
    if folder or name in SUGGESTED:
        raise InputError(f"Cannot download the backbone {name}: {reason}.")
    nearest = str(unknown("model", name, SUGGESTED)).partition(" Choose")[0]
    raise InputError(f"{nearest} It is not a folder, and the hub did not supply it: {reason}.")


def _cached(name: str, revision: str | None) -> Path | None:
    config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _download(name: str, revision: str | None) -> Path:
    for weights in WEIGHTS:
        wanted: Any = {
            "allow_patterns": [*TEXT_FILES, *DENSE_LAYERS, weights],
            "ignore_patterns": OTHER_RUNTIMES,
        }
        folder = Path(hub.snapshot_download(name, revision=revision, **wanted))
        if any(folder.glob(weights)):
            break
    if (
        lacking := _missing_files(name, folder)
    ) is None:  # offline, and another tool filled the cache
        settings = "tokenizer_config.json"
        if hub.try_to_load_from_cache(name, settings, revision=folder.name) is None:
            raise FileNotFoundError(f"the hub cannot be reached, and {folder} lacks {settings}")
    for file in lacking or ():
        hub.hf_hub_download(name, file, revision=folder.name, force_download=True)
    return folder


def _missing_files(name: str, folder: Path) -> list[str] | None:
    """List the needed files that are missing or truncated.

    Return None if the cache has no list of the model's files.
    """
    try:
        sizes = {f.path: f.size for f in hub.get_cached_repo_tree(name, revision=folder.name)}
    except errors.CachedRepoTreeNotFoundError:
        return None
    weights = [kind for kind in WEIGHTS if any(fnmatch(path, kind) for path in sizes)][:1]
    needed = utils.filter_repo_objects(
        sizes, allow_patterns=TEXT_FILES + DENSE_LAYERS + weights, ignore_patterns=OTHER_RUNTIMES
    )
    return [
        path
        for path in needed
        if not (folder / path).is_file() or (folder / path).stat().st_size != sizes[path]
    ]
