"""Saves and loads what a method has learned, as safetensors and JSON. Nothing is pickled."""

import json
import zlib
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
    """What a method has learned: named tensors, and other values that JSON can hold."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)

    def put(self, name: str, module: nn.Module) -> None:
        """Add a module's parameters and buffers, except for the backbone's frozen tensors."""
        for key, tensor in _tensors(module).items():
            if tensor.requires_grad or not _is_pretrained(tensor):
                is_buffer = not isinstance(
                    tensor, nn.Parameter
                )  # buffers may share memory: copy them
                self.tensors[f"{name}/{key}"] = tensor.detach().to(copy=is_buffer)

    def fill(self, name: str, module: nn.Module) -> None:
        """Copy the tensors that `put` saved under `name` back into a module.

        The module must already have the same parameters. Missing buffers are created.
        """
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
        """Write the state's two files, and return the SHA-256 of each."""
        for key, tensor in self.tensors.items():
            if tensor.is_floating_point() and tensor.numel() and not tensor.max() < torch.inf:
                # Minus infinity is allowed, since a mask may hold it.
                raise DivergedError(f"Training diverged: {key} is not finite.")
        tensors = {key: tensor.cpu().contiguous() for key, tensor in self.tensors.items()}
        files = {
            f"{name}.safetensors": safetensors.torch.save(tensors),
            f"{name}.json": json.dumps(self.data, allow_nan=False).encode(),
        }
        with ThreadPoolExecutor(1) as pool:  # hash the files while they are written
            digests = pool.map(lambda content: sha256(content).hexdigest(), files.values())
            for file, content in files.items():
                store.write(file, content)
            return dict(zip(files, digests, strict=True))

    @classmethod
    def load(cls, store: Store, name: str, digests: Mapping[str, str] | None = None) -> "State":
        """Read a state. Raises `DamagedError` if a file is missing or does not match `digests`.

        Format 1 has no digests, so there a file that ends in zeros counts as an unfinished copy.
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
    """Mark a backbone's tensors, so that `State.put` skips those that stay frozen and unchanged."""
    for tensor in _tensors(model).values():
        vars(tensor)["pretrained_checksum"] = _checksum(tensor)


def _is_pretrained(tensor: Tensor) -> bool:
    known = vars(tensor).get("pretrained_checksum")
    return known is not None and known == _checksum(tensor)


def _checksum(tensor: Tensor) -> int:
    """Return a fast checksum on the tensor's device: its bits, summed as integers in any order."""
    bits = tensor.detach().view(torch.int32) if tensor.dtype == torch.float32 else tensor.detach()
    return int(bits.sum(dtype=torch.int32))


def crc32(tensor: Tensor, start: int = 0) -> int:
    """Return the CRC-32 of a tensor's bytes, continuing from the checksum `start`."""
    values = tensor.detach().cpu().contiguous().flatten()
    return zlib.crc32(values.view(torch.uint8).numpy().data, start) if len(values) else start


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
    """Convert rows that were saved as JSON's nested lists back to examples."""
    return tuple(
        Example(text, intent, None if slots is None else tuple(Slot(*slot) for slot in slots))
        for text, intent, slots in rows
    )
