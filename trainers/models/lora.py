"""Adding LoRA matrices to a transformers model, through peft."""

import warnings
from typing import Any

from trainers.errors import InputError, summarise

QUERIES_AND_VALUES = r".*\.(query|value|[qv]|[qv]_lin|[qv]_proj|Wqkv)"


def add_lora(
    model: Any, rank: int, alpha: int, targets: str = "all-linear", name: str = "default"
) -> None:
    """Add trainable LoRA matrices under `name`. Earlier ones stay active but are frozen."""
    from peft import LoraConfig, inject_adapter_in_model

    transposed = any(type(part).__name__ == "Conv1D" for part in model.modules())
    lora = LoraConfig(r=rank, lora_alpha=alpha, target_modules=targets, fan_in_fan_out=transposed)
    try:
        with warnings.catch_warnings(action="ignore"):  # peft warns about a second adapter
            inject_adapter_in_model(lora, model, name).eval()
    except ValueError as error:
        raise InputError(f"LoRA does not fit this backbone ({summarise(error)}).") from error
    for layer in lora_layers(model):
        layer.set_adapter(list(layer.lora_A))
        for each in layer.lora_A:
            layer.lora_A[each].requires_grad_(each == name)
            layer.lora_B[each].requires_grad_(each == name)
        inner = layer.base_layer
        # Our dropout and adapter hooks must see the output with LoRA's update, so move them out.
        if inner._forward_hooks:
            layer._forward_hooks, inner._forward_hooks = inner._forward_hooks, layer._forward_hooks


def lora_layers(model: Any) -> list[Any]:
    return [part for part in model.modules() if hasattr(part, "lora_A")]
