"""Each job's state, progress and size, from the stored files alone."""

import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean
from typing import Literal

from orchestrator.jobs import Job, read_jobs, stored_overview
from orchestrator.workspace import Workspace
from trainers.stream.record import Overview

State = Literal["running", "dead", "failed", "done"]
Streams = Mapping[str, Overview | None]
FINAL_ARMS, CONFIRMED_ARMS = 4, 2


@dataclass(frozen=True)
class JobStatus:
    name: str
    key: str
    kind: str
    state: State
    progress: str
    seconds_left: float | None
    """For a running job, by the pace of its streams so far."""
    best: str | None
    """The method, or the trial, with the best mean score."""
    score: float | None
    split: str | None
    bytes: int
    """Of its streams and its MLflow runs. Jobs that share a stream each count it."""
    resume: str | None
    """The command that continues it, or those by which it grew. Format 1 stored no config."""


def statuses(workspace: Workspace) -> list[JobStatus]:
    """The latest job first."""
    running, overview = workspace.running_jobs(), cache(partial(stored_overview, workspace.store))
    sizes: Counter[str] = Counter()
    for folder in workspace.store / "streams", workspace.local / "artifacts":
        for path, size in folder.files().items():
            sizes[path.partition("/")[0]] += size
    found = []
    for job in read_jobs(workspace.store):
        streams = {key: overview(key) for key in job.streams()}
        state = "running" if job.key in running else state_of(job, streams)
        folders = {*streams, *job.run_ids.values(), job.run_id or ""}
        found.append(
            JobStatus(
                *(job.name, job.key, job.kind, state, _progress(job, streams)),
                _seconds_left(job, streams) if state == "running" else None,
                *_best(job, streams),
                sum(sizes[name] for name in folders),
                _resume(workspace, job) if state in ("dead", "failed") else None,
            )
        )
    return found


def state_of(job: Job, streams: Streams) -> State:
    """Of a job that is not running. Format 1 did not record how a command ended."""
    if job.config and job.end != "done":
        return job.end or "dead"
    done, planned = _finished(job, streams)
    trials = [trial for search in job.searches.values() for trial in search.trials]
    return "dead" if done < planned or any(t.state == "running" for t in trials) else "done"


def _finished(job: Job, streams: Streams) -> tuple[int, int]:
    """Of its arms' streams: how many have finished, and how many there are."""
    planned = [streams[key] for keys in job.arms.values() for key in keys]
    return sum(bool(each and each.finished) for each in planned), len(planned)


def _trials(job: Job) -> tuple[int, int]:
    """How many have ended, and how many are wanted."""
    trials = [trial for search in job.searches.values() for trial in search.trials]
    each = job.config.get("trials") or job.config.get("tune", 0)
    return sum(t.state != "running" for t in trials), max(len(trials), each * len(job.searches))


def _progress(job: Job, streams: Streams) -> str:
    counts = {"trials": _trials(job), "streams": _finished(job, streams)}
    if job.kind == "run" and (only := next(iter(streams.values()), None)):
        counts = {"tasks": (only.done, len(only.order))}
    parts = [f"{done} of {wanted} {unit}" for unit, (done, wanted) in counts.items() if wanted]
    return ", ".join(parts) or "not begun"


def _seconds_left(job: Job, streams: Streams) -> float | None:
    begun = [each for each in streams.values() if each]
    if not begun:
        return None
    tasks, learned = len(begun[0].order), sum(each.done for each in begun)
    planned = [key for keys in job.arms.values() for key in keys]
    planned += [key for each in job.searches.values() for f in each.final for key in f.streams]
    left: float = sum(tasks - (each.done if (each := streams[key]) else 0) for key in planned)
    (ended, wanted), config = _trials(job), job.config
    if wanted > ended:
        left += (wanted - ended) * max(learned / max(ended, 1), tasks)
    finals = sum(not search.final for search in job.searches.values()) * (not job.arms)
    left += finals * FINAL_ARMS * config.get("final_streams", 0) * tasks
    if job.sweep and not job.arms:
        left += (
            CONFIRMED_ARMS
            * config.get("confirm_orders", 0)
            * config.get("confirm_seeds", 1)
            * tasks
        )
    return left * sum(each.seconds for each in begun) / learned / job.slots


def _best(job: Job, streams: Streams) -> tuple[str | None, float | None, str | None]:
    means = {}
    for label, keys in job.arms.items():
        done = [each.test.get("score") for key in keys if (each := streams[key]) and each.finished]
        if scores := [score for score in done if score is not None]:
            means[label] = fmean(scores)
    if means:
        label = max(means, key=means.__getitem__)
        return label, means[label], "test"
    if trials := job.sweep and job.sweep.completed():
        return f"trial {trials[0].number}", trials[0].values[0], "dev"
    return None, None, None


def _resume(workspace: Workspace, job: Job) -> str | None:
    if not job.config:
        return None
    files = (workspace.local.path(f"configs/{name}") for name in job.config_files())
    lines = (["everlearn", job.kind, file, *workspace.options, *job.placement] for file in files)
    return " && ".join(map(shlex.join, lines))
