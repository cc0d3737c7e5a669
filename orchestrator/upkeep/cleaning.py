"""Freeing a workspace's space: first a list of what can go, then the deleting."""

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
IN_USE = "{} is running. Stop its command first, or wait for its end."


@dataclass(frozen=True)
class Deletion:
    what: str
    bytes: int
    delete: Callable[[], None]


def plan(workspace: Workspace, kinds: Collection[Kind], names: Collection[str]) -> list[Deletion]:
    """What can go of these `kinds`, and the jobs that `names` stand for."""
    return _plan(workspace, kinds, names, workspace.running_jobs())


def clean(workspace: Workspace, kinds: Collection[Kind], names: Collection[str]) -> list[Deletion]:
    """Delete what `plan` lists now. Meanwhile no job of the workspace can be continued."""

    def refuse() -> None:
        raise BlockingIOError

    with ExitStack() as held:
        running = workspace.running_jobs()
        for job in read_jobs(workspace.store):
            try:
                held.enter_context((workspace.local / "locks").lock(job.key, refuse))
            except BlockingIOError:
                running.add(job.key)
        found = _plan(workspace, kinds, names, running)
        for deletion in found:
            deletion.delete()
        return found


def _plan(
    workspace: Workspace, kinds: Collection[Kind], names: Collection[str], running: set[str]
) -> list[Deletion]:
    store, jobs = workspace.store, read_jobs(workspace.store)
    dropped = {job.key: job for job in map(partial(_only_job, jobs), names)}
    for key in dropped.keys() & running:
        raise InputError(IN_USE.format(dropped[key].name))
    kept = [job for job in jobs if job.key not in dropped]
    shared = {key for job in kept for key in job.streams()}
    found = [_drop(workspace, job, shared) for job in dropped.values()]
    idle = [job for job in kept if job.key not in running]
    if "caches" in kinds and len(idle) == len(kept):
        size = sum((store / "cache").files().values())
        what = "Cached features, teachers and adapters"
        found.append(Deletion(what, size, partial(store.delete_folder, "cache")))
    if "checkpoints" in kinds:
        needed = {key for job in kept for key in _needed(store, job, job.key in running)}
        found.append(_checkpoints(store, shared - needed))
    if "models" in kinds and idle:
        found.append(_models(workspace, idle, backbones=len(idle) == len(kept)))
    return [each for number, each in enumerate(found) if each.bytes or number < len(dropped)]


def _only_job(jobs: Sequence[Job], name: str) -> Job:
    job, *others = jobs_named(jobs, name)
    if others:
        keys = ", ".join(each.key for each in (job, *others))
        raise InputError(f"Several jobs are called {name}. Give the key of one: {keys}.")
    return job


def _needed(store: Store, job: Job, is_running: bool) -> Iterator[str]:
    """The streams whose weights it needs: to go on, to be exported, or to be repeated for free."""
    streams = {key: stored_overview(store, key) for key in job.streams()}
    if is_running or state_of(job, streams) != "done":
        yield from streams
    for keys in job.arms.values():
        scores = {key: each.dev["score"] or 0 for key in keys if (each := streams[key])}
        yield from (*keys[:1], *sorted(scores, key=lambda key: -scores[key])[:1])
    for search in job.searches.values():
        yield from search.needed_streams()


def _checkpoints(store: Store, keys: Collection[str]) -> Deletion:
    folders = [stream_folder(store, key) for key in keys]
    sizes = [sum(each.sizes()[name] for name in state_files(each)) for each in folders]

    def delete() -> None:
        for folder in folders:
            if not (folder.is_local and folder.is_locked("stream")):  # a new job may have begun
                for name in state_files(folder):
                    folder.delete(name)

    what = f"The weights of {sum(map(bool, sizes))} streams. Each method's best and first stay."
    return Deletion(what, sum(sizes), delete)


def _models(workspace: Workspace, jobs: Sequence[Job], backbones: bool) -> Deletion:
    from orchestrator.tracking.removal import LoggedModels

    models = LoggedModels(workspace, [job.key for job in jobs], backbones)
    what = f"{len(models.unregistered)} models logged to MLflow. Registered ones stay."
    return Deletion(what, models.bytes(), models.delete)


def _drop(workspace: Workspace, job: Job, shared: set[str]) -> Deletion:
    from orchestrator.tracking.removal import JobRuns

    store, runs, own = workspace.store, JobRuns(workspace, job.key), job.streams() - shared
    size = runs.bytes() + sum(sum(stream_folder(store, key).files().values()) for key in own)

    def delete() -> None:
        runs.delete()
        for key in own:
            (store / "streams").delete_folder(key)
        for label in job.searches:
            (workspace.local / "sweeps").delete_folder(job.search_key(label))
        job.delete(store)  # last, so that the same command finishes a deletion that was cut short

    return Deletion(f"{job.name}, with its results: {len(own)} streams, and its runs", size, delete)
