"""The `clean` command: lists what can be deleted from a workspace, and then deletes it."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Literal

from orchestrator.jobs import Job, jobs_named, read_jobs, stored_overview
from orchestrator.upkeep.status import state_of
from orchestrator.workspace import Workspace
from trainers.errors import InputError
from trainers.store.storage import Store
from trainers.stream.record import state_files, stream_folder

Kind = Literal["caches", "checkpoints", "models"]
KINDS: tuple[Kind, ...] = ("caches", "checkpoints", "models")
CACHED = re.compile(
    r"cache/[0-9a-f]{20}/[\w-]+-[0-9a-f]{20}\.safetensors\S*|tasks/[0-9a-f]{20}\.parquet"
)
IN_USE = "{} is running. Stop its command first, or wait for its end."


@dataclass(frozen=True)
class Deletion:
    """Something that can be deleted: its description, its size, and the function that does it."""

    what: str
    bytes: int
    delete: Callable[[], None]


class Plan:
    """The deletions of these `kinds` of files, and of the jobs with these `names`."""

    def __init__(
        self, workspace: Workspace, kinds: Collection[Kind], names: Collection[str]
    ) -> None:
        self.workspace, self.running = workspace, workspace.running_jobs()
        store, jobs = workspace.store, _all_jobs(workspace.store)
        self.idle = {job.key: job.updated for job in jobs if job.key not in self.running}
        """When each job that is not running was last updated, by its key."""
        dropped = {job.key: job for job in map(partial(_only_job, jobs), names)}
        for key in dropped.keys() & self.running:
            raise InputError(IN_USE.format(dropped[key].name))
        kept = [job for job in jobs if job.key not in dropped]
        found = []
        if "caches" in kinds and not self.running:
            found.append(_caches(store))
        if "checkpoints" in kinds:
            needed = {key for job in kept for key in _needed(store, job, job.key in self.running)}
            found.append(
                _checkpoints(store, {key for job in kept for key in job.streams()} - needed)
            )
        if "models" in kinds:
            found.append(_models(workspace, self.idle.keys() - dropped.keys(), not self.running))
        self.deletions = [_drop(workspace, job, kept) for job in dropped.values()]
        self.deletions += [each for each in found if each.bytes]

    def carry_out(self) -> None:
        """Do the deletions, while holding the locks of all idle jobs.

        Raises `InputError`, and deletes nothing, if a job has started or changed since the plan was
        made.
        """

        def refuse() -> None:
            raise InputError(
                "A job has begun meanwhile, so nothing was deleted. Run `clean` again."
            )

        with ExitStack() as held:
            if self.workspace.running_jobs() - self.running:
                refuse()
            for key in self.idle:
                held.enter_context((self.workspace.local / "locks").lock(key, refuse))
            jobs = _all_jobs(self.workspace.store)
            if {job.key: job.updated for job in jobs if job.key not in self.running} != self.idle:
                refuse()
            for deletion in self.deletions:
                deletion.delete()


def _all_jobs(store: Store) -> list[Job]:
    """Read all jobs. A damaged one is an error, because what it needs cannot be known."""
    jobs = read_jobs(store)
    for name in set((store / "jobs").names()) - {f"{job.key}.json" for job in jobs}:
        if name.endswith(".json"):
            raise InputError(
                f"{store.path(f'jobs/{name}')} is damaged. Run its command again, or delete it."
            )
    return jobs


def cached_files(store: Store) -> dict[str, int]:
    """The size of each cached file, by its path. Files that Everlearn did not name are ignored."""
    found = {
        f"{top}/{path}": size
        for top in ("cache", "tasks")
        for path, size in (store / top).files().items()
    }
    return {path: size for path, size in found.items() if CACHED.fullmatch(path)}


def _caches(store: Store) -> Deletion:
    files = cached_files(store)

    def delete() -> None:
        for path in files:
            store.delete(path)

    what = f"Shared features, teachers, adapters and copies of tasks, in {store.root}"
    return Deletion(what, sum(files.values()), delete)


def _only_job(jobs: Sequence[Job], name: str) -> Job:
    job, *others = jobs_named(jobs, name)
    if others:
        keys = ", ".join(each.key for each in (job, *others))
        raise InputError(f"Several jobs are called {name}. Give the key of one: {keys}.")
    return job


def _needed(store: Store, job: Job, is_running: bool) -> Iterator[str]:
    """The keys of the streams whose weights the job needs.

    An unfinished job needs all of them. A finished one needs each arm's first stream, whose model
    is logged, each arm's best on dev, which `export` takes, and the winners of its searches.
    """
    streams = {key: stored_overview(store, key) for key in job.streams()}
    if is_running or state_of(job, streams) != "done":
        yield from streams
    for keys in job.arms.values():
        scores = {
            key: each.dev["score"] or 0 for key in keys if (each := streams[key]) and each.finished
        }
        yield from keys[:1]
        if scores:
            yield max(scores, key=scores.__getitem__)
    for search in job.searches.values():
        yield from search.needed_streams()


def _checkpoints(store: Store, keys: Collection[str]) -> Deletion:
    folders = [stream_folder(store, key) for key in keys]
    sizes = [_state_bytes(folder) for folder in folders]

    def delete() -> None:
        for folder in folders:
            if not (folder.is_local and folder.is_locked("stream")):  # A new job may have begun.
                for name in state_files(folder):
                    folder.delete(name)

    count = sum(map(bool, sizes))
    what = f"The weights of {count} streams. Each method's best and first streams keep theirs."
    return Deletion(what, sum(sizes), delete)


def _state_bytes(folder: Store) -> int:
    sizes = folder.sizes()
    return sum(sizes.get(name, 0) for name in state_files(folder))


def _models(workspace: Workspace, jobs: Collection[str], backbones: bool) -> Deletion:
    from orchestrator.tracking.removal import LoggedModels

    models = LoggedModels(workspace, jobs, backbones)
    what = f"{len(models.unregistered)} models logged to MLflow. Registered ones stay."
    return Deletion(what, models.bytes(), models.delete)


def _drop(workspace: Workspace, job: Job, others: Sequence[Job]) -> Deletion:
    """The deletion of a whole job, apart from what it shares with the `others`."""
    from orchestrator.tracking.removal import JobRuns

    shared = {key for other in others for key in other.streams()}
    store, runs, own = workspace.store, JobRuns(workspace, job.key), job.streams() - shared
    size = runs.bytes() + sum(sum(stream_folder(store, key).files().values()) for key in own)

    def delete() -> None:
        runs.delete()
        for key in own:
            (store / "streams").delete_folder(key)
        for label in job.searches:
            (workspace.local / "sweeps").delete_folder(job.search_key(label))
        shared_configs = {name for other in others for name in other.config_files()}
        for name in job.config_files().keys() - shared_configs:
            (workspace.local / "configs").delete(name)
        # The job goes last, so that repeating the command finishes an interrupted deletion.
        job.delete(store)

    return Deletion(f"{job.name}, with its results: {len(own)} streams, and its runs", size, delete)
