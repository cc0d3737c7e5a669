"""Work that does not depend on the task order, done once and shared between streams."""

from collections.abc import Callable
from dataclasses import dataclass, field

import safetensors.torch
from torch import Tensor

from trainers.hashing import digest
from trainers.storage import Store


@dataclass(frozen=True)
class Cache:
    """Tensors by key. The store is particular to the code, the backbone and the kind of device."""

    store: Store | None = None
    waiting: Callable[[], None] = lambda: None
    trained: set[str] = field(default_factory=set, compare=False)
    """The files used so far that came from training."""

    def get(
        self,
        kind: str,
        key: object,
        compute: Callable[[], dict[str, Tensor]],
        trained: bool = False,
    ) -> dict[str, Tensor]:
        """What `compute` returns, on the CPU. `key` is JSON-like and covers all that it reads.

        What is `trained` is particular to some settings, and is deleted when they lose a sweep.
        """
        if self.store is None:
            return _on_cpu(compute())
        name = f"{kind}-{digest(key)}.safetensors"
        if trained:
            self.trained.add(name)
        with self.store.lock(name, self.waiting):
            if (saved := self.store.read(name)) is not None:
                return safetensors.torch.load(saved)
            tensors = _on_cpu(compute())
            self.store.write(name, safetensors.torch.save(tensors))
            return tensors


def _on_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
