"""Work that does not depend on the task order, done once and shared between streams."""

from collections.abc import Callable
from dataclasses import dataclass

import safetensors.torch
from torch import Tensor

from trainers.hashing import digest
from trainers.storage import Store


@dataclass(frozen=True)
class Cache:
    """Tensors by key. The store is particular to the code, the backbone and the kind of device."""

    store: Store | None = None
    waiting: Callable[[], None] = lambda: None

    def get(
        self, kind: str, key: object, compute: Callable[[], dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        """What `compute` returns, on the CPU. `key` is JSON-like and covers all that it reads."""
        if self.store is None:
            return _on_cpu(compute())
        name = f"{kind}-{digest(key)}.safetensors"
        with self.store.lock(name, self.waiting):
            if (saved := self.store.read(name)) is not None:
                return safetensors.torch.load(saved)
            tensors = _on_cpu(compute())
            self.store.write(name, safetensors.torch.save(tensors))
            return tensors


def _on_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
