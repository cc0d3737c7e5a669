"""A folder on a disk or in an object store, whose files appear whole or not at all."""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pyarrow import fs


@dataclass(frozen=True)
class Store:
    """`root` is an absolute path, or a URI that `pyarrow.fs` opens, such as `s3://bucket/runs`."""

    root: str
    folder: str = ""
    mode: int = 0o666
    """The most that a new file on a disk permits."""

    def __truediv__(self, name: str) -> "Store":
        return Store(self.root, f"{self.folder}/{name}", self.mode)

    @property
    def is_local(self) -> bool:
        return "://" not in self.root

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        system, path = self._locate(name)
        # An object store is asked for the size, then for the bytes: it may change in between.
        while True:
            try:
                with system.open_input_stream(path, compression=None) as file:
                    data = file.readall()
            except FileNotFoundError:
                return None
            except OSError:
                if self.is_local or self.exists(name):
                    raise
                return None
            if self.is_local or system.get_file_info(path).size == len(data):
                return data

    def write(self, name: str, data: bytes) -> None:
        system, path = self._locate(name)
        if not self.is_local:  # an object becomes visible only when its upload is complete
            with system.open_output_stream(path, compression=None) as file:
                file.write(data)
            return
        partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb", opener=lambda at, how: os.open(at, how, self.mode)) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def read_json(self, name: str) -> Any:
        data = self.read(name)
        return None if data is None else json.loads(data)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value, allow_nan=False).encode())

    def exists(self, name: str) -> bool:
        system, path = self._locate(name)
        return bool(system.get_file_info(path).type != fs.FileType.NotFound)

    def names(self) -> list[str]:
        """The files and folders directly in this one."""
        system, path = self._locate("")
        found = system.get_file_info(fs.FileSelector(path.rstrip("/"), allow_not_found=True))
        return sorted(entry.base_name for entry in found)

    def delete(self, name: str) -> None:
        system, path = self._locate(name)
        with suppress(FileNotFoundError):
            system.delete_file(path)

    @contextmanager
    def lock(self, name: str, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keep other processes out, calling `waiting` every second until it is our turn.

        The system frees the lock of a process that dies. Object stores have no locks: there, two
        workers may do the same work, and each writes a whole file.
        """
        if not self.is_local:
            yield
            return
        lock = FileLock(self._locate(f"{name}.lock")[1])
        while not lock.is_locked:
            try:
                lock.acquire(timeout=1)
            except Timeout:
                waiting()
        try:
            yield
        finally:
            lock.release()

    def _locate(self, name: str) -> tuple[fs.FileSystem, str]:
        system, root = _open(self.root)
        return system, f"{root}{self.folder}/{name}"


@cache
def _open(root: str) -> tuple[fs.FileSystem, str]:
    return fs.FileSystem.from_uri(root) if "://" in root else (fs.LocalFileSystem(), root)
