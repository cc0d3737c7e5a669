"""The prompt, pooling and dense layers that sentence-transformers puts around a transformer."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from trainers.errors import BackboneError
from trainers.models.backbone import Backbone

POOLING_KEYS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""The older config keys for the pooling modes, in the order in which their features are joined."""
ACTIVATIONS = {
    kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid, nn.SiLU)
}


@dataclass(frozen=True)
class SentenceConfig:
    """How a backbone turns text into a sentence embedding."""

    pooling: tuple[str, ...]
    prompt: str = ""
    pools_prompt: bool = True
    lower_case: bool = False
    layers: tuple[tuple[str, str], ...] = ()
    """The kind and the folder of each module after the pooling."""

    @classmethod
    def of(cls, backbone: Backbone) -> "SentenceConfig":
        """Read the backbone's config files.

        Without them, SimCSE models use the CLS token and all others use mean pooling.
        """

        def read(name: str, default: Any) -> Any:
            return backbone.read_json(name) if (backbone.folder / name).is_file() else default

        modules = [(m["type"].rpartition(".")[2], m["path"]) for m in read("modules.json", [])]
        place = next((path for kind, path in modules if kind == "Pooling"), "1_Pooling")
        usual = "cls" if "simcse" in backbone.name.lower() else "mean"
        pooling = read(f"{place}/config.json", {"pooling_mode": usual})
        modes = pooling.get("pooling_mode") or [
            m for k, m in POOLING_KEYS.items() if pooling.get(k)
        ]
        modes = [modes] if isinstance(modes, str) else modes
        layers = [module for module in modules if module[0] not in ("Transformer", "Pooling")]
        while layers and layers[-1][0] == "Normalize":  # methods scale their features themselves
            layers.pop()
        unknown = [mode for mode in modes or ["none"] if mode not in POOLING_KEYS.values()]
        unknown += [kind for kind, _ in layers if kind not in ("Dense", "Normalize", "Dropout")]
        unknown += [
            path for _, path in modules if len(PurePosixPath(path).parts) > 1 or ".." in path
        ]
        if unknown:
            raise BackboneError(
                f"The backbone {backbone.name} has an unsupported {unknown[0]} step."
            )
        if backbone.pooling_only:
            return cls(tuple(modes))
        general = read("config_sentence_transformers.json", {})
        prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name")) or ""
        lower_case = bool(read("sentence_bert_config.json", {}).get("do_lower_case"))
        return cls(
            tuple(modes), prompt, pooling.get("include_prompt", True), lower_case, tuple(layers)
        )


def pool(states: Tensor, lengths: Tensor, positions: Tensor, mode: str, skipped: int = 0) -> Tensor:
    """Pool each row of a packed batch into one vector, leaving out its first `skipped` tokens."""

    def reduce(values: Tensor, how: str) -> Tensor:
        return torch.segment_reduce(values, how, lengths=lengths, unsafe=True)

    ends, first = lengths.cumsum(0), (lengths - 1).clamp(max=skipped)
    if mode in ("cls", "lasttoken"):
        return states[ends - 1 if mode == "lasttoken" else ends - lengths + first]
    if mode == "mean" and not skipped:
        return reduce(states, "mean")
    counted = (positions >= first.repeat_interleave(lengths, output_size=len(states)))[:, None]
    if mode == "max":
        return reduce(states.where(counted, -torch.inf), "max")
    weights = (counted * (positions[:, None] + 1 if mode == "weightedmean" else 1)).to(states)
    total = reduce(weights, "sum")
    return reduce(states * weights, "sum") / (total.sqrt() if "sqrt" in mode else total)


def dense_layers(backbone: Backbone, config: SentenceConfig) -> nn.Sequential:
    """Load the dense and normalisation layers that follow the pooling."""
    layers: list[nn.Module] = []
    for kind, folder in config.layers:
        if kind == "Normalize":
            layers.append(_Normalise())
        elif kind == "Dense":
            about = backbone.read_json(f"{folder}/config.json")
            activation = about.get("activation_function", "Tanh").rpartition(".")[2]
            if activation not in ACTIVATIONS:
                raise BackboneError(
                    f"The backbone {backbone.name} has an unsupported {activation}."
                )
            linear = nn.Linear(about["in_features"], about["out_features"], about.get("bias", True))
            with backbone.loading(f"{folder}/model.safetensors"):
                nn.ModuleDict({"linear": linear}).load_state_dict(dense_weights(backbone, folder))
            layers += [linear, ACTIVATIONS[activation]()]
    return nn.Sequential(*layers)


def dense_weights(backbone: Backbone, folder: str) -> dict[str, Tensor]:
    file = backbone.folder / folder / "model.safetensors"
    if file.is_file():
        return safetensors.torch.load(file.read_bytes())
    return torch.load(file.with_name("pytorch_model.bin"), "cpu", weights_only=True)


class _Normalise(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.normalize(features)
