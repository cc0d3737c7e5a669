"""What a method has learned, as safetensors and JSON. Nothing is ever pickled."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from trainers.data.task import Example, Rows, Slot
from trainers.errors import DivergedError, InputError
from trainers.storage import Store


@dataclass
class State:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    """Plain JSON values."""

    def put(self, name: str, module: nn.Module) -> None:
        """Add a module's trainable parameters; frozen ones come from the backbone."""
        for key, parameter in module.named_parameters():
            if parameter.requires_grad:
                self.tensors[f"{name}/{key}"] = parameter.detach()

    def fill(self, name: str, module: nn.Module) -> None:
        """Copy what `put` added back into a module of the same shape."""
        with torch.no_grad():
            for key, parameter in module.named_parameters():
                if parameter.requires_grad:
                    parameter.copy_(self.tensors[f"{name}/{key}"])

    def save(self, store: Store, name: str) -> None:
        for key, tensor in self.tensors.items():
            if not tensor.isfinite().all():
                raise DivergedError(f"Training diverged: {key} is not finite.")
        tensors = {key: tensor.cpu().contiguous() for key, tensor in self.tensors.items()}
        store.write(f"{name}.safetensors", safetensors.torch.save(tensors))
        store.write_json(f"{name}.json", self.data)

    @classmethod
    def load(cls, store: Store, name: str) -> "State":
        tensors, data = store.read(f"{name}.safetensors"), store.read_json(f"{name}.json")
        if tensors is None or data is None:
            raise InputError(f"{store.root}{store.folder} lacks its learned state ({name}).")
        return cls(safetensors.torch.load(tensors), data)


def rows_from_json(rows: Iterable[Any]) -> Rows:
    """Examples again, from the nested lists that JSON makes of them."""
    return tuple(
        Example(text, intent, None if slots is None else tuple(Slot(*slot) for slot in slots))
        for text, intent, slots in rows
    )
