"""A running command: it locks the job, runs its streams, shows their progress and logs them."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from orchestrator.display import Display, err, say, warn
from orchestrator.jobs import Job
from orchestrator.launch import resources
from orchestrator.launch.channel import Channel, Status, Stream, read_record
from orchestrator.launch.cluster import connect
from orchestrator.launch.launcher import EndStatuses, is_finished, launch
from orchestrator.plan import Planner
from orchestrator.resolved import placement
from orchestrator.tracking.jobs import close_runs, open_job
from orchestrator.tracking.runs import RunSpec
from orchestrator.tracking.streams import log_final_model, log_stream, stream_params
from orchestrator.tracking.tracker import Tracker
from trainers.errors import InputError, OutageError
from trainers.hashing import digest
from trainers.models import gpus
from trainers.stream.lesson_warnings import lesson_warnings
from trainers.stream.record import stream_folder
from trainers.stream.spec import StreamSpec

Shard = tuple[int, int]
"""A shard's number, counted from 1, and the total number of shards."""
FLUSH_SECONDS = 1
PATIENCE_SECONDS = 60
"""How long a finished job waits for a tracking server that is down."""
NOT_LOGGED = (
    "MLflow does not have all the results. They are safe in the storage: the same command logs "
    "them, and trains nothing again."
)


@dataclass
class Outcome:
    """The result of a command."""

    document: dict[str, Any]
    """What `--json` prints."""
    problems: list[str] = field(default_factory=list)
    """Error messages. If there are any, the command exits with status 1."""


@dataclass
class _Followed:
    """A stream with its MLflow run, and the number of its tasks that have been logged."""

    stream: Stream
    entry: RunSpec
    done: int = -1


class Session:
    """Connects a job to its workers, the progress display and MLflow. Use `open_session`."""

    def __init__(
        self, planner: Planner, job: Job, root: RunSpec, stack: ExitStack, shard: Shard | None
    ) -> None:
        """A session with a `shard` only trains, and does not log to MLflow.

        Many shards run at once, perhaps on a network disk where they cannot safely share SQLite.
        """
        self.shard = shard
        self.planner, self.job, self.root, self.stack = planner, job, root, stack
        self.workspace, self.store = planner.workspace, planner.workspace.store
        name = digest(job.key, str(self.workspace.folder), shard)
        self.channel = Channel(self.store, name, uuid.uuid4().hex)
        self.earlier = Job.read(self.store, job.key)
        """The job as the previous command stored it, if this one continues it."""
        self.is_first = not (self.earlier and self.earlier.has_work)
        if self.earlier:
            job.continue_from(self.earlier)
            job.run_id = self.earlier.run_id if shard else None
        job.built_in, job.precision = not planner.data.paths, planner.precision
        job.protocol, job.placement = planner.config.protocol, placement(planner.config)
        self.slots = 0
        self.tracker = Tracker(self.workspace, job.key, warn, is_on=not shard)
        self.display = Display()
        self.followed: dict[str, _Followed] = {}
        self.problems: list[str] = []
        self.warn_once = cache(warn)

    def add_streams(self, keys: Mapping[str, Sequence[str]]) -> None:
        """Add stream keys to the job's arms, and store the job.

        Earlier streams are never removed.
        """
        job = self.job
        with self.workspace.job_files_lock():
            # Other shards may have changed the stored job.
            if self.shard and (stored := Job.read(self.store, job.key)):
                job.continue_from(stored)
                job.run_id = stored.run_id
            for label, more in keys.items():
                job.arms[label] = list(dict.fromkeys([*job.arms.get(label, ()), *more]))
            job.write(self.store)

    def follow(self, spec: StreamSpec, name: str, parent: RunSpec | None, **params: Any) -> Stream:
        """Register a stream, so that its progress is shown and logged.

        Its MLflow run is nested under `parent`. Without a parent, it is logged to the job's own
        run.
        """
        entry = self.root
        if parent:
            key = digest(parent.id, params, spec.key)
            entry = RunSpec(key, name, "stream", parent, stream_params(spec) | params)
        self.followed[entry.id] = _Followed(Stream(entry.id, spec), entry)
        return self.followed[entry.id].stream

    def start(self, streams: int) -> None:
        """Allocate resources and, unless `--no-ray` is given, start Ray and the workers.

        `streams` is how many streams are about to run. Only the first call has an effect.
        """
        if self.slots:
            return
        config, single_stream = self.planner.config, self.job.kind == "run"
        places = {method.rpartition(":")[0] for method in self.planner.methods} - {""}
        files = {place: Path(place).read_text("utf-8") for place in places if place.endswith(".py")}
        if config.no_ray or not config.address:
            each, self.slots = resources.allocate(config, resources.this_machine(), single_stream)
            for problem in gpus.problems() if config.gpus_per_stream != 0 else ():
                warn(f"A GPU is left unused, because PyTorch cannot use it: {problem}")
            config = config.model_copy(update={"gpus_per_stream": each.gpus})
        if not config.no_ray:
            self.display.headline("Joining the cluster" if config.address else "Starting Ray")
            modules = {place.partition(".")[0] for place in places - set(files)}
            self.stack.enter_context(connect(config.address, self.workspace.ray_home, modules))
            nodes = resources.cluster() if config.address else resources.running_nodes()
            each, self.slots = resources.allocate(config, nodes, single_stream)
        self.channel = replace(self.channel, resources=each, plugins=files)
        self.job.slots = self.slots
        if not config.no_ray:
            from orchestrator.launch.pool import worker_pool

            queue = self.stack.enter_context(worker_pool(self.channel, self.slots, streams))
            self.channel = replace(self.channel, queue=queue)
        self.tracker.put("the job", partial(open_job, entry=self.root))

    def send_tasks(self) -> None:
        """Write the tasks to the storage, where the workers read them."""
        self.channel.send(self.planner.tasks())

    def run(self, streams: Sequence[Stream], title: str, may_fail: bool = False) -> EndStatuses:
        """Run streams that were registered with `follow`, and return how each one ended.

        A stream that fails is added to `problems`. With `may_fail`, only bad input counts as a
        problem.
        """
        if left := [stream for stream in streams if not is_finished(stream, self.channel)]:
            self.start(len({s.spec.key for s in left}))
            self.send_tasks()
        if len(left) < len(streams):
            say(f"Already done, and reused: {len(streams) - len(left)} of {len(streams)} streams.")

        def tick(ends: EndStatuses) -> None:
            idle = self.channel.on_ray and len(ends) < len(streams) and not self.display.rows
            unit = "streams, waiting for a worker" if idle else "streams"
            self.display.headline(title, len(ends), len(streams), unit)
            self.tick()

        names = {stream.id: self.followed[stream.id].entry.name for stream in streams}
        # Submit two streams per slot, so that no worker is idle while this process logs.
        ends = launch(streams, self.channel, 2 * self.slots, tick)
        tick(ends)
        for key, end in ends.items():
            if end.end != "finished" and (end.bad_input or not may_fail):
                self.problems.append(f"{names[key]} {end.end}. {end.error or ''}".strip())
        return ends

    def tick(self) -> None:
        """Read the statuses that workers have posted, and update the display and MLflow."""
        statuses = self.channel.statuses()
        for key, status in statuses.items():
            if followed := self.followed.get(key):
                self.display.stream(key, followed.entry.name, followed.stream.spec.order, status)
                if status.end or status.done > followed.done:
                    self._print_progress(followed, status)
                    followed.done = status.done
                    self.log(followed.stream, status)
        # Without Ray, logging in the middle of a task would count as training time.
        if self.channel.on_ray or all(s.end or s.phase == "saved" for s in statuses.values()):
            self.tracker.flush(FLUSH_SECONDS)
        if not self.job.run_id and (run_id := self.tracker.run_id(self.root)):
            self.job.run_id = run_id
            self.job.write(self.store)

    def log(self, stream: Stream, status: Status) -> None:
        """Queue an update of the stream's MLflow run."""
        about = {
            **self._logging_arguments(stream),
            "status": status,
            "private": not self.job.built_in,
        }
        self.tracker.put(f"stream {stream.id}", partial(log_stream, **about))

    def log_model(self, stream: Stream) -> None:
        """Queue the logging of the stream's final model."""
        private = [] if self.job.built_in else self.planner.tasks()
        action = partial(log_final_model, **self._logging_arguments(stream), private=private)
        self.tracker.put(f"the model of {stream.id}", action)

    def run_id(self, stream: Stream) -> str | None:
        return self.tracker.run_id(self.followed[stream.id].entry)

    def record_failure(self) -> None:
        """Mark the stored job as failed.

        The job in memory is not written, because it may be half updated.
        """
        if stored := Job.read(self.store, self.job.key):
            stored.end = "failed"
            stored.write(self.store)

    def _logging_arguments(self, stream: Stream) -> Mapping[str, Any]:
        return {"entry": self.followed[stream.id].entry, "store": self.store, "spec": stream.spec}

    def _print_progress(self, followed: _Followed, status: Status) -> None:
        name, spec = followed.entry.name, followed.stream.spec
        if status.end == "failed":
            warn(f"{name} failed. {status.error}")
            if (folder := stream_folder(self.store, spec.key)).exists("error.txt"):
                say(f"Its traceback is in {folder.path('error.txt')}", "dim")
        each_task = self.job.kind == "run" and status.done and not err.is_terminal
        worked = status.device or (each_task and status.done < len(spec.order))
        if worked and (record := read_record(self.store, spec)) and record.stages:
            for text in (text for s in record.stages for text in lesson_warnings(s.task, s.notes)):
                self.warn_once(text)
            score = record.stages[-1].score("dev")
            scored = "" if score is None else f", dev score {score:.1f}"
            say(f"{name}: {len(record.stages)} of {len(spec.order)} tasks{scored}", "dim")


@contextmanager
def open_session(
    planner: Planner, job: Job, root: RunSpec, shard: Shard | None = None
) -> Iterator[Session]:
    """Lock the job and yield its session.

    However the block ends, the workers stop and no MLflow run is left in the state RUNNING.
    """
    workspace = planner.workspace
    workspace.create()
    waiting = cache(lambda: warn("Another command is running the same job. Waiting for it."))
    lock = f"{job.key}.{digest(shard)}" if shard else job.key
    with (workspace.local / "locks").lock(lock, waiting), ExitStack() as stack:
        session = Session(planner, job, root, stack, shard)
        tracker = session.tracker
        session.channel.open()
        job.write_configs(workspace.local)
        try:
            stack.enter_context(session.display.bars)
            yield session
            session.display.headline("Logging to MLflow")
            tracker.put("the end", partial(close_runs, status="KILLED"))
            if not tracker.drain(PATIENCE_SECONDS):
                session.problems.append(f"{tracker.refusal or ''} {NOT_LOGGED}".strip())
        except BaseException as error:
            tracker.queue.clear()  # Repeating the command logs all of it.
            if tracker.runs:
                status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
                tracker.put("the end", partial(close_runs, status=status))
                with suppress(OutageError):
                    tracker.drain(0)
            # The job never began, so leave no trace of it.
            elif isinstance(error, InputError) and session.is_first and not shard:
                job.delete(workspace.store)
            if isinstance(error, Exception) and not shard:
                with suppress(OSError):  # The storage may be what failed.
                    session.record_failure()
            raise
        finally:
            session.channel.close()
        if not shard:
            job.run_id, job.end = tracker.run_id(root), "failed" if session.problems else "done"
            streams = [followed.stream for followed in session.followed.values()]
            job.run_ids |= {s.spec.key: run_id for s in streams if (run_id := session.run_id(s))}
            job.write(workspace.store)
