"""A pool of long-lived workers. Each slot is a Ray Train run whose worker takes queued streams."""

import logging
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.v2._internal.execution.callback import ControllerCallback, WorkerGroupCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.placement_group import PlacementGroup

from orchestrator.launch.channel import Channel, Status, Stream, read_record
from orchestrator.launch.queue import StreamQueue
from orchestrator.launch.resources import ON_HEAD
from orchestrator.launch.worker import serve
from trainers.stream.record import stream_folder

MAX_DEATHS = 3
"""How many workers may die on one task before its stream fails.

A stream that keeps advancing may be preempted any number of times.
"""
MAX_PENDING_CALLS = 100_000
"""How many calls may wait in the queue actor: one per submitted stream, and two per slot."""


@contextmanager
def worker_pool(channel: Channel, slots: int, eager: int) -> Iterator[Any]:
    """Start a pool with this many `slots`, and yield its `StreamQueue`.

    The first `eager` slots start their workers at once, and the others when there is work for them.
    After an error nothing is waited for, because Ray ends all of a command's actors when it exits.
    """
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    options: Any = {"num_cpus": 0, "resources": ON_HEAD, "max_concurrency": MAX_PENDING_CALLS}
    queue = ray.remote(**options)(StreamQueue).remote()
    pool = _Pool(channel, queue)
    threads = [
        threading.Thread(target=pool.run_slot, args=[n < eager], daemon=True) for n in range(slots)
    ]
    for thread in threads:
        thread.start()
    yield queue
    ray.get(queue.close.remote())
    for thread in threads:
        thread.join()


@dataclass
class _Pool:
    """Starts workers on demand, and retries or fails the streams of those that die."""

    channel: Channel
    queue: Any
    deaths: dict[tuple[str, int], int] = field(default_factory=dict)
    """The number of worker deaths, by (stream id, tasks learned)."""

    def run_slot(self, eager: bool) -> None:
        """Run one worker after another in this slot, until the queue closes."""
        # The queue has died. Its other callers get the error too.
        with suppress(ray.exceptions.RayError):
            while ray.get(self.queue.wait_for_demand.remote(name := uuid.uuid4().hex, eager)):
                self._run_worker(name)
                eager = False

    def _run_worker(self, name: str) -> None:
        error: Exception | None = None
        try:
            self._fit(name)
        except Exception as raised:
            error = raised
        stream, placement_group = ray.get(self.queue.leave.remote(name, error is not None))
        if error and placement_group:  # Ray would hold its resources until the job ends.
            ray.util.remove_placement_group(
                PlacementGroup(ray.PlacementGroupID.from_hex(placement_group))
            )
        if not stream:
            return
        try:
            result = self._after_death(stream, error)
        except Exception as raised:
            result = raised
        if result is None:
            self.queue.retry.remote(stream)
        else:
            self.queue.finish.remote(stream.id, result)

    def _after_death(self, stream: Stream, error: Exception | None) -> Status | Exception | None:
        """The result of a stream whose worker died, or None to continue it from its checkpoint."""
        if error and not isinstance(error, TrainingFailedError | ray.exceptions.RayError):
            return error
        if not self.channel.is_wanted(stream):
            return Status(end="stopped")
        record = read_record(self.channel.store, stream.spec)
        place = stream.id, len(record.stages) if record else 0
        deaths = self.deaths[place] = self.deaths.get(place, 0) + 1
        if deaths < MAX_DEATHS:
            return None
        stream_folder(self.channel.store, stream.spec.key).write("error.txt", str(error).encode())
        message = f"Its worker died {deaths} times on one task, perhaps out of memory."
        return Status(
            end="failed", error=f"{message} Ray says: {' '.join(str(error).split())[-600:]}"
        )

    def _fit(self, name: str) -> None:
        channel, queue = self.channel, self.queue
        cpus, gpus = channel.resources.cpus, channel.resources.gpus
        resources = {"CPU": cpus, "GPU": gpus} if gpus else {"CPU": cpus}
        # Ray Train needs a folder, but checkpoints go to the job's storage.
        with tempfile.TemporaryDirectory() as folder:
            _Trainer(
                lambda: serve(name, queue, channel),
                scaling_config=ScalingConfig(use_gpu=gpus > 0, resources_per_worker=resources),
                run_config=RunConfig(
                    f"worker-{name}", folder, callbacks=[_RegisterController(name, queue)]
                ),
            ).fit()


@dataclass
class _RegisterController(ControllerCallback):
    """Registers the run's controller with the queue.

    Killing the controller is the only way to end a run that is still waiting for a node.
    """

    name: str
    queue: Any

    def after_controller_start(self, train_run_context: Any) -> None:
        self.queue.register_controller.remote(self.name, ray.get_runtime_context().current_actor)


class _NoDatasets(WorkerGroupCallback):
    """Replaces Ray Data's callback, and gives the workers no data sets."""

    def before_init_train_context(self, workers: list[Any]) -> dict[str, list[None]]:
        return {"dataset_shard_provider": [None] * len(workers)}


class _Trainer(DataParallelTrainer):
    """Ray Train's trainer without two helper processes, which take seconds to start for each run.

    One serves Ray Data, which streams do not use. The other frees a dead run's resources, but only
    where the dashboard runs, so `_Pool` does that itself.
    """

    def _create_default_callbacks(self) -> list[Any]:
        unused = ("DatasetsCallback", "PlacementGroupCleanerCallback")
        callbacks = super()._create_default_callbacks()
        return [_NoDatasets(), *(each for each in callbacks if type(each).__name__ not in unused)]
