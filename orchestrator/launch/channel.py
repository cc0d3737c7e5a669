"""Communication between a command and its workers, through small files in the shared storage."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from orchestrator.jobs import stored_record
from trainers.data.parquet import task_from_bytes, task_to_bytes
from trainers.data.task import Task
from trainers.errors import InputError
from trainers.hashing import digest
from trainers.store.storage import Store
from trainers.stream.record import Record
from trainers.stream.spec import StreamSpec

End = Literal["finished", "stopped", "failed"]


class Stop(BaseException):
    """Raised to stop streams. No `except Exception` in a method can swallow it."""


@dataclass(frozen=True)
class Stream:
    """A stream to run."""

    id: str
    """Unique in its job. Two trials or arms with equal settings share a spec, but not an id."""
    spec: StreamSpec
    needs_weights: bool = False
    """Whether to train it again if it has finished but its weights were deleted."""


class Status(BaseModel):
    """A stream's progress, as its worker posts it."""

    end: End | None = None
    done: int = 0
    """The number of tasks learned."""
    phase: str = "starting"
    step: int = 0
    steps: int = 0
    error: str | None = None
    outage: bool = False
    """Whether the error was caused by the environment, and not by the settings."""
    bad_input: bool = False
    """Whether it was an `InputError`, which the user may be able to mend."""
    device: str | None = None


@dataclass(frozen=True)
class Resources:
    """The CPUs and GPUs of one stream."""

    cpus: int = 1
    gpus: float = 0


@dataclass(frozen=True)
class Channel:
    """Passes tasks and stop requests to workers, and their statuses back to the command."""

    store: Store
    name: str
    """The name of its folder. A continued command uses the same one, and clears the old files."""
    token: str
    """A random string for this attempt.

    A worker stops if the stored token differs or is missing.
    """
    resources: Resources = Resources()
    queue: Any = None
    """The `StreamQueue` that workers on Ray take streams from. None without Ray."""
    plugins: dict[str, str] = field(default_factory=dict)
    """The source of users' method files, by their path on the command's machine."""

    @property
    def on_ray(self) -> bool:
        return self.queue is not None

    @property
    def live(self) -> Store:
        """The folder of the token, the statuses and the stop requests."""
        return self.store / "live" / self.name

    def open(self) -> None:
        """Clear the files of any earlier attempt, and store the token."""
        self.close()
        self.live.write_json("token", self.token)

    def close(self) -> None:
        """Delete the token, which stops all workers, and then the other files."""
        self.live.delete("token")
        for name in self.live.names():
            self.live.delete(name)

    def check(self, node: str) -> None:
        """Raise `InputError` if this machine does not see what the command wrote."""
        with suppress(OSError):
            if self._token_matches():
                return
        raise InputError(
            f"The node {node} cannot see the storage {self.store.root}, so nothing was trained "
            "there. Give --storage a folder that all nodes share, or an s3:// address."
        )

    def stop(self, stream: Stream) -> None:
        """Ask the stream's worker to stop."""
        self.live.write(f"{stream.id}.stop", b"")

    def is_wanted(self, stream: Stream) -> bool:
        """Whether the command is still running, and has not asked the stream to stop."""
        return self._token_matches() and not self.live.exists(f"{stream.id}.stop")

    def post(self, stream: Stream, status: Status) -> None:
        self.live.write_json(f"{stream.id}.json", status.model_dump())

    def status(self, name: str) -> Status | None:
        return self.live.load_if_intact(f"{name}.json", Status.model_validate_json)

    def statuses(self) -> dict[str, Status]:
        """Read all statuses, by stream id.

        A final status is deleted, so it is returned only once.
        """
        names = [name.removesuffix(".json") for name in self.live.names() if name.endswith(".json")]
        found = {name: status for name in names if (status := self.status(name))}
        for name, status in found.items():
            if status.end:
                self.live.delete(f"{name}.json")
                self.live.delete(f"{name}.stop")
        return found

    def send(self, tasks: Iterable[Task]) -> None:
        """Write the tasks to the storage as Parquet, unless they are already there."""
        for task in tasks:
            name = _task_file(task.name, task.digest)
            if self.store.load_if_intact(name, task_from_bytes) is None:
                self.store.write(name, task_to_bytes(task))

    def tasks(self, spec: StreamSpec) -> dict[str, Task]:
        """Read a stream's tasks from the storage."""
        return {
            name: self._task(_task_file(name, data_digest))
            for name, data_digest in spec.data.items()
        }

    def _task(self, file: str) -> Task:
        if (task := self.store.load(file, task_from_bytes)) is None:
            raise InputError(f"{self.store.path(file)} is missing.")
        return task

    def _token_matches(self) -> bool:
        return self.live.load_if_intact("token", json.loads) == self.token


def read_record(store: Store, spec: StreamSpec) -> Record | None:
    return stored_record(store, spec.key)


def _task_file(name: str, data_digest: str) -> str:
    return f"tasks/{digest(name, data_digest)}.parquet"
