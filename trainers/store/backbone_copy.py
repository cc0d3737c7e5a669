"""Copies a backbone into a model folder as safetensors and JSON files, never as a pickle."""

import os
import re
import shutil
from pathlib import Path

import safetensors.torch
import torch

from trainers.errors import InputError
from trainers.models.backbone import Backbone
from trainers.models.sentence_head import SentenceConfig, dense_weights
from trainers.store.storage import Store

FILES = (
    *("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "model*.safetensors", "model.safetensors.index.json"),
)
SENTENCE_FILES = (
    *("modules.json", "config_sentence_transformers.json", "sentence_bert_config.json"),
    *("*_Pooling/config.json", "*_Dense/config.json", "*_Dense/model.safetensors"),
)


def copy_backbone(backbone: Backbone, copy: Path) -> None:
    """Copy a backbone into the new folder `copy`, converting pickled weights to safetensors."""
    copy.mkdir()
    for pattern in FILES:
        for file in backbone.folder.glob(pattern):
            shutil.copyfile(file, copy / file.name)
    if not (copy / "tokenizer.json").exists():
        backbone.load_tokenizer().save_pretrained(copy)
    if not any(copy.glob("*.safetensors")):
        weights = torch.load(backbone.folder / "pytorch_model.bin", "cpu", weights_only=True)
        unshared = {name: tensor.contiguous().clone() for name, tensor in weights.items()}
        (copy / "model.safetensors").write_bytes(safetensors.torch.save(unshared, {"format": "pt"}))
    if not backbone.is_causal or any(backbone.folder.glob("*_Pooling")):
        _write_sentence_files(backbone, SentenceConfig.of(backbone), copy)
    for name in copied_files(copy):
        with (copy / name).open("rb+") as written:
            os.fsync(written.fileno())


def copy_pretrained(name: str, revision: str, copy: Path) -> None:
    """Find a backbone by its name and revision, and copy it.

    Models that were logged to MLflow call this function, so it must not be renamed or moved.
    """
    copy_backbone(Backbone.find(name, revision), copy)


def _write_sentence_files(backbone: Backbone, config: SentenceConfig, copy: Path) -> None:
    """Write the pooling, dense layers and prompt in the layout of sentence-transformers.

    The pooling mode is written even if it is the default one.
    """
    store, modules = Store(str(copy)), [{"type": "Pooling", "path": "1_Pooling"}]
    pooling = {"pooling_mode": config.pooling, "include_prompt": config.pools_prompt}
    store.write_json("1_Pooling/config.json", pooling)
    for number, (kind, folder) in enumerate(config.layers, 2):
        modules.append({"type": kind, "path": (path := f"{number}_{kind}")})
        if kind == "Dense":
            store.write_json(f"{path}/config.json", backbone.read_json(f"{folder}/config.json"))
            weights = safetensors.torch.save(dense_weights(backbone, folder))
            store.write(f"{path}/model.safetensors", weights)
    store.write_json("modules.json", modules)
    prompts = {"prompts": {"default": config.prompt}, "default_prompt_name": "default"}
    store.write_json("config_sentence_transformers.json", prompts)
    store.write_json("sentence_bert_config.json", {"do_lower_case": config.lower_case})


def copied_files(copy: Path) -> list[str]:
    """Return the relative paths of the files in a backbone's copy."""
    files = (file for pattern in FILES + SENTENCE_FILES for file in copy.glob(pattern))
    return sorted(file.relative_to(copy).as_posix() for file in files)


def check_copy(backbone: Backbone) -> None:
    """Raise `InputError` if the copy is incomplete, or could make transformers load a pickle."""
    named = [*backbone.weight_files, backbone.config.get("transformers_weights") or "a.safetensors"]
    for kind, folder in SentenceConfig.of(backbone).layers:
        if kind == "Dense" and not (backbone.folder / folder / "model.safetensors").is_file():
            raise backbone.damaged(f"{folder}/model.safetensors", "is missing")
    adapted = (backbone.folder / "adapter_config.json").exists()
    if adapted or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in named):
        raise InputError(f"{backbone.folder} names weights that are not safetensors.")
    backbone.check_files()
