"""What a method has learned, as safetensors and JSON. Nothing is ever pickled."""

import json
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from trainers.data.task import Example, Rows, Slot
from trainers.errors import DamagedError, DivergedError, InputError
from trainers.store.storage import Store

ZERO_TAIL = bytes(4096)


@dataclass
class State:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    """Plain JSON values."""

    def put(self, name: str, module: nn.Module) -> None:
        """Add a module's parameters and buffers, but for those that the backbone supplies."""
        for key, tensor in _tensors(module).items():
            if tensor.requires_grad or not _is_pretrained(tensor):
                is_buffer = not isinstance(tensor, nn.Parameter)  # which may share its memory
                self.tensors[f"{name}/{key}"] = tensor.detach().to(copy=is_buffer)

    def fill(self, name: str, module: nn.Module) -> None:
        """Copy what `put` added back. The module must have the same parts, but for buffers."""
        own, prefix = _tensors(module), f"{name}/"
        saved = {k.removeprefix(prefix): t for k, t in self.tensors.items() if k.startswith(prefix)}
        for key in (key for key, tensor in own.items() if tensor.requires_grad):
            if key not in saved:
                raise InputError(f"The learned state lacks the part {key}.")
        device = next(iter(own.values())).device if own else None
        for key, tensor in saved.items():
            if isinstance(own.get(key), nn.Parameter):
                own[key].detach().copy_(tensor)
            else:
                _set_buffer(module, key, tensor.to(device, copy=True))

    def save(self, store: Store, name: str) -> dict[str, str]:
        """Write it, and return the SHA-256 of each of its files."""
        for key, tensor in self.tensors.items():
            if tensor.is_floating_point() and tensor.numel() and not tensor.max() < torch.inf:
                # Minus infinity is allowed, since a mask may hold it.
                raise DivergedError(f"Training diverged: {key} is not finite.")
        tensors = {key: tensor.cpu().contiguous() for key, tensor in self.tensors.items()}
        files = {
            f"{name}.safetensors": safetensors.torch.save(tensors),
            f"{name}.json": json.dumps(self.data, allow_nan=False).encode(),
        }
        with ThreadPoolExecutor(1) as pool:  # while the disk is waited for
            digests = pool.map(lambda content: sha256(content).hexdigest(), files.values())
            for file, content in files.items():
                store.write(file, content)
            return dict(zip(files, digests, strict=True))

    @classmethod
    def load(cls, store: Store, name: str, digests: Mapping[str, str] | None = None) -> "State":
        """Raises `DamagedError` unless the files are as `save` gave their `digests`.

        Format 1 has none. There, a file that ends in zeros is taken for an unfinished copy.
        """

        def read(file: str, parse: Callable[[bytes], Any]) -> Any:
            def checked(content: bytes) -> Any:
                if expected := (digests or {}).get(file):
                    if sha256(content).hexdigest() != expected:
                        raise ValueError("wrong checksum")
                elif content.endswith(ZERO_TAIL):
                    raise ValueError("filled with zeros")
                return parse(content)

            if (found := store.load(file, checked)) is None:
                raise DamagedError(f"{store.path(file)} is missing.")
            return found

        tensors = read(f"{name}.safetensors", safetensors.torch.load)
        return cls(tensors, read(f"{name}.json", json.loads))


def mark_pretrained(model: nn.Module) -> None:
    """Keep a backbone's tensors out of every state, while they are frozen and unchanged."""
    for tensor in _tensors(model).values():
        vars(tensor)["pretrained_checksum"] = _checksum(tensor)


def _is_pretrained(tensor: Tensor) -> bool:
    known = vars(tensor).get("pretrained_checksum")
    return known is not None and known == _checksum(tensor)


def _checksum(tensor: Tensor) -> int:
    """A sum of integers, which no order of adding changes."""
    bits = tensor.detach().view(torch.int32) if tensor.dtype == torch.float32 else tensor.detach()
    return int(bits.sum(dtype=torch.int32))


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(chain(module.named_parameters(), module.named_buffers()))


def _set_buffer(module: nn.Module, key: str, tensor: Tensor) -> None:
    path, _, name = key.rpartition(".")
    try:
        owner = module.get_submodule(path)
    except AttributeError:
        raise InputError(
            f"The method added the part {path} while it learned, and its `restore` does not. "
            "Add the part in `__init__`, or in `restore` before calling the base class's."
        ) from None
    vars(owner).pop(name, None)
    owner.register_buffer(name, tensor)


def rows_from_json(rows: Iterable[Any]) -> Rows:
    """Examples again, from the nested lists that JSON makes of them."""
    return tuple(
        Example(text, intent, None if slots is None else tuple(Slot(*slot) for slot in slots))
        for text, intent, slots in rows
    )
