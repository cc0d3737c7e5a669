"""A folder on a disk or in an object store, whose files are written atomically."""

import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pyarrow import fs

from trainers.errors import DamagedError, InputError, OutageError

T = TypeVar("T")
PATIENCE_SECONDS = 60
"""How long to keep retrying an object store that is unavailable."""
RETRY_SECONDS = 1
_UNAVAILABLE = re.compile(
    r"HTTP status (429|50[0234])"
    r"|AWS Error (SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|THROTTLING|REQUEST_TIMEOUT)"
)
_UNREACHABLE = "AWS Error NETWORK_CONNECTION"


@dataclass(frozen=True)
class Store:
    """A folder of files. `store / name` gives a subfolder.

    `root` is an absolute path, or a URI that `pyarrow.fs` opens, such as `s3://bucket/runs`.
    """

    root: str
    folder: str = ""
    mode: int = 0o666
    """The permissions of new files on a disk, before the umask is applied."""

    def __truediv__(self, name: str) -> "Store":
        return Store(self.root, f"{self.folder}/{name}", self.mode)

    @property
    def is_local(self) -> bool:
        return "://" not in self.root

    def path(self, name: str) -> str:
        """Return a file's path or URI."""
        return f"{self.root}{self.folder}/{name}"

    def read(self, name: str) -> bytes | None:
        """Return the file's content, or None if there is no such file."""
        return self._call(_read if self.is_local else _download, name)

    def write(self, name: str, data: bytes) -> None:
        """Create or replace a file atomically."""
        if not self.is_local:
            self._call(partial(_upload, data=data), name)
            return
        try:
            _replace(Path(self.path(name)), data, self.mode)
        except OSError as error:  # name the real file instead of the temporary one
            raise OSError(error.errno, error.strerror, self.path(name)) from error

    def load(self, name: str, parse: Callable[[bytes], T]) -> T | None:
        """Read and parse a file, or return None if it is missing.

        Raises `DamagedError` if `parse` fails.
        """
        if (data := self.read(name)) is None:
            return None
        try:
            return parse(data)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise DamagedError(f"{self.path(name)} is damaged.") from error

    def load_if_intact(self, name: str, parse: Callable[[bytes], T]) -> T | None:
        """Read and parse a file, or return None if it is missing or damaged."""
        with suppress(DamagedError):
            return self.load(name, parse)
        return None

    def read_json(self, name: str) -> Any:
        return self.load(name, json.loads)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value, allow_nan=False).encode())

    def exists(self, name: str) -> bool:
        return self._call(_exists, name)

    def names(self) -> list[str]:
        """Return the sorted names of the files and folders directly in this folder."""
        return sorted(self.sizes())

    def sizes(self) -> dict[str, int]:
        """Return the size in bytes of each entry of this folder, which is 0 for a subfolder."""
        return {entry.base_name: entry.size or 0 for entry in self._call(_list, "")}

    def files(self) -> dict[str, int]:
        """Return the size in bytes of every file below this folder, by its relative path."""

        def walk(system: fs.FileSystem, path: str) -> dict[str, int]:
            top = path.rstrip("/")
            found = system.get_file_info(fs.FileSelector(top, allow_not_found=True, recursive=True))
            return {entry.path[len(top) + 1 :]: entry.size for entry in found if entry.is_file}

        return self._call(walk, "")

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._call(lambda system, path: system.delete_dir(path), name)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._call(lambda system, path: system.delete_file(path), name)

    @contextmanager
    def lock(self, name: str, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Hold a lock between processes, and call `waiting` every second until it is acquired.

        The system frees the lock of a process that dies. Object stores have no locks, so there two
        workers may do the same work, and each writes a whole file.
        """
        if not self.is_local:
            yield
            return
        lock = FileLock(self.path(f"{name}.lock"))
        while not lock.is_locked:
            try:
                lock.acquire(timeout=1)
            except Timeout:
                waiting()
        try:
            yield
        finally:
            lock.release()

    def is_locked(self, name: str) -> bool:
        """Return whether a process holds the lock. It is always False without write access."""
        with suppress(OSError):
            try:
                with FileLock(self.path(f"{name}.lock"), timeout=0):
                    return False
            except Timeout:
                return True
        return False

    def _call(self, operation: Callable[[fs.FileSystem, str], T], name: str) -> T:
        if self.is_local:
            return operation(fs.LocalFileSystem(), self.path(name))
        return _connection(self.root).call(operation, f"{self.folder}/{name}")


class _Connection:
    """A connection to an object store that retries for longer than pyarrow's own six seconds."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.has_answered = False
        self.deadline: float | None = None
        """When to stop retrying. Calls share it, so cleaning up after a failure is not delayed."""

    @cached_property
    def opened(self) -> tuple[fs.FileSystem, str]:
        return fs.FileSystem.from_uri(self.uri)

    def call(self, operation: Callable[[fs.FileSystem, str], T], path: str) -> T:
        while True:
            try:
                system, root = self.opened
                result = operation(system, root + path)
            except OSError as error:
                self._wait_or_raise(error)
            else:
                self.has_answered, self.deadline = True, None
                return result

    def _wait_or_raise(self, error: OSError) -> None:
        """Wait before another attempt if the error is temporary, and otherwise raise it.

        A network error counts as temporary only if the store has answered before. If it never has,
        the address is probably wrong.
        """
        if not (_UNAVAILABLE.search(str(error)) or self._is_cut_off(error)):
            raise error
        self.deadline = self.deadline or time.monotonic() + PATIENCE_SECONDS
        if time.monotonic() >= self.deadline:
            raise OutageError(f"The storage {self.uri} stays unavailable. {error}") from error
        time.sleep(RETRY_SECONDS)

    def _is_cut_off(self, error: OSError) -> bool:
        return self.has_answered and _UNREACHABLE in str(error)


_connection = cache(_Connection)


def _exists(system: fs.FileSystem, path: str) -> bool:
    return bool(system.get_file_info(path).type != fs.FileType.NotFound)


def _list(system: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    return system.get_file_info(fs.FileSelector(path.rstrip("/"), allow_not_found=True))


def _read(system: fs.FileSystem, path: str) -> bytes | None:
    with suppress(FileNotFoundError), system.open_input_stream(path, compression=None) as file:
        return file.readall()
    return None


def _download(system: fs.FileSystem, path: str) -> bytes | None:
    """Read an object, and try again if it was replaced between reading its size and its bytes."""
    while True:
        try:
            data = _read(system, path)
        except OSError:
            if _exists(system, path):
                raise
            return None
        if data is None or system.get_file_info(path).size == len(data):
            return data


def _upload(system: fs.FileSystem, path: str, data: bytes) -> None:
    """Upload an object in a thread, where no signal can interrupt it.

    If an upload were interrupted, pyarrow would commit the partial object.
    """

    def upload() -> None:
        with system.open_output_stream(path, compression=None) as file:
            file.write(data)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(upload).result()


def _replace(path: Path, data: bytes, mode: int) -> None:
    """Write a local file atomically, by renaming a temporary file that was flushed to disk."""
    temporary = Path(f"{path}.{uuid.uuid4().hex}.partial")
    temporary.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(temporary, "wb", opener=lambda at, how: os.open(at, how, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
