"""The queue of streams that wait for a worker. It is a Ray actor, which ends with the command."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from orchestrator.launch.channel import Status, Stream

IDLE_SECONDS = 60
"""A worker with nothing to do leaves after this long, so that an autoscaler can free its node."""


@dataclass
class _Worker:
    """A worker's state, from the request for its Ray Train run until that run ends."""

    stream: Stream | None = None
    has_started: bool = False
    placement_group: str | None = None
    """The id of the Ray placement group that holds its resources."""
    controller: Any = None


@dataclass
class StreamQueue:
    """Hands streams to the workers that ask for one.

    Because workers pull, no stream is assigned to a worker that the cluster never supplies.
    """

    waiting: list[Stream] = field(default_factory=list)
    results: dict[str, asyncio.Future] = field(default_factory=dict)
    workers: dict[str, _Worker] = field(default_factory=dict)
    changed: asyncio.Condition = field(default_factory=asyncio.Condition)
    closed: bool = False

    # For the command and its trials

    async def run(self, stream: Stream) -> Status | Exception:
        """Queue the stream and wait for its result.

        If it is already queued, as when a trial was restarted, the caller waits for the same
        result.
        """
        if stream.id not in self.results:
            self.results[stream.id] = asyncio.get_running_loop().create_future()
            self.waiting.append(stream)
        result = self.results[stream.id]
        await self._notify()
        return await asyncio.shield(result)

    async def withdraw(self, names: list[str]) -> None:
        """Remove the streams with these ids that have not begun, and report them as stopped."""
        for stream in [stream for stream in self.waiting if stream.id in names]:
            self.waiting.remove(stream)
            await self.finish(stream.id, Status(end="stopped"))

    # For workers

    async def take(self, name: str, placement_group: str | None) -> Stream | None:
        """Wait for the worker's next stream. Returns None if the worker should exit."""
        if (worker := self.workers.get(name)) is None:
            return None
        worker.has_started, worker.placement_group = True, placement_group
        async with self.changed:
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_SECONDS):
                    await self.changed.wait_for(lambda: self._ready() or name not in self.workers)
            if name not in self.workers or not (ready := self._ready()):
                return None
            worker.stream = ready[0]
            self.waiting.remove(ready[0])
            return worker.stream

    async def finish(self, stream_id: str, result: Status | Exception) -> None:
        """Pass a stream's result to those who wait for it, and mark its worker as idle."""
        for worker in self.workers.values():
            if worker.stream and worker.stream.id == stream_id:
                worker.stream = None
        if future := self.results.pop(stream_id, None):
            future.set_result(result)
        await self._notify()

    # For the pool

    async def wait_for_demand(self, name: str, eager: bool = False) -> bool:
        """Wait until another worker is needed, and register it.

        Returns False if the queue is closed.
        """

        def is_needed() -> bool:
            return len(self._ready()) > sum(not each.stream for each in self.workers.values())

        async with self.changed:
            await self.changed.wait_for(lambda: self.closed or eager or is_needed())
            self.workers[name] = _Worker()
        return not self.closed

    async def register_controller(self, name: str, controller: Any) -> None:
        self.workers[name].controller = controller
        if self.closed:
            await self.close()

    async def leave(self, name: str, died: bool) -> tuple[Stream | None, str | None]:
        """Remove a worker, and return its unfinished stream and its placement group.

        The caller must retry or finish that stream. If the worker died before it started, the death
        counts against the first waiting stream, so that the job cannot retry for ever.
        """
        worker = self.workers.pop(name)
        stream = worker.stream
        if died and not worker.has_started and self.waiting:
            stream = self.waiting.pop(0)
        await self._notify()
        return stream, worker.placement_group

    async def retry(self, stream: Stream) -> None:
        self.waiting.insert(0, stream)
        await self._notify()

    async def close(self) -> None:
        """End every Ray Train run, including those that still wait for a node."""
        import ray

        self.closed = True
        for worker in self.workers.values():
            if worker.controller is not None:
                ray.kill(worker.controller)
        await self._notify()

    def _ready(self) -> list[Stream]:
        """The waiting streams that can start now.

        Of streams with the same spec, only one runs at a time. Another worker would just wait for
        its lock.
        """
        taken, ready = {each.stream.spec.key for each in self.workers.values() if each.stream}, []
        for stream in self.waiting:
            if stream.spec.key not in taken:
                taken.add(stream.spec.key)
                ready.append(stream)
        return ready

    async def _notify(self) -> None:
        async with self.changed:
            self.changed.notify_all()
