"""A cache for work that does not depend on the task order, so that streams can share it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import safetensors.torch
import torch
from torch import Tensor

from trainers.hashing import digest
from trainers.store.state import crc32
from trainers.store.stopwatch import Costs, Stopwatch
from trainers.store.storage import Store

Tensors = dict[str, Tensor]
CHECKSUM, COST = "everlearn.checksum", "everlearn.seconds/"
"""The name of a cache file's checksum, and the prefix of the names of its timings."""


@dataclass(frozen=True)
class Cache:
    """Caches tensors by key, or only computes them if it has no store.

    Each combination of code, backbone, precision and kind of device needs a store of its own.
    """

    store: Store | None = None
    waiting: Callable[[], None] = lambda: None
    """Called every second while another process computes the entry that is needed."""
    trained: set[str] = field(default_factory=set, compare=False)
    """The names of the entries used so far that were marked as `trained`."""
    stopwatch: Stopwatch = field(default_factory=Stopwatch, compare=False)

    def get(
        self, kind: str, key: object, compute: Callable[[], Tensors], trained: bool = False
    ) -> Tensors:
        """Return the cached result of `compute`, on the CPU. A missing or damaged one is computed.

        `key` must be JSON-serialisable and identify every input of `compute`. Set `trained` if the
        result depends on training settings, so that a sweep deletes it when those settings lose.
        """
        if self.store is None:
            return _on_cpu(compute())
        name = f"{kind}-{digest(key)}.safetensors"
        if trained:
            self.trained.add(name)
        with self.stopwatch.paused(), self.store.lock(name, self.waiting):
            if saved := self.store.load_if_intact(name, _unpack):
                tensors, costs = saved
            else:
                with self.stopwatch.measuring(name) as costs:
                    tensors = _on_cpu(compute())
                self.store.write(name, _pack(tensors, costs))
        self.stopwatch.charge(costs)
        return tensors


def _on_cpu(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}


def _pack(tensors: Tensors, costs: Costs) -> bytes:
    whole = tensors | {COST + n: torch.tensor(s, dtype=torch.float64) for n, s in costs.items()}
    return safetensors.torch.save(whole | {CHECKSUM: torch.tensor(_checksum(whole))})


def _unpack(data: bytes) -> tuple[Tensors, Costs]:
    tensors = safetensors.torch.load(data)
    if tensors.pop(CHECKSUM).item() != _checksum(tensors):
        raise ValueError("wrong checksum")
    timed = [name for name in tensors if name.startswith(COST)]
    return tensors, {name.removeprefix(COST): tensors.pop(name).item() for name in timed}


def _checksum(tensors: Tensors) -> int:
    value = 0
    for name in sorted(tensors):
        value = crc32(tensors[name], value)
    return value
