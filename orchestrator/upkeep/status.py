"""The `status` command: each job's state, progress and size, read from the stored files."""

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
"""How many settings run in a search's final (three trials and the defaults), and in a confirmation.
"""


@dataclass(frozen=True)
class JobStatus:
    """One row of `everlearn status`."""

    name: str
    key: str
    kind: str
    state: State
    progress: str
    seconds_left: float | None
    """An estimate for a running job, from the speed of its streams so far."""
    best: str | None
    """The method, or the trial, with the best mean score."""
    score: float | None
    split: str | None
    bytes: int
    """The size of its streams and MLflow runs. A shared stream counts for each of its jobs."""
    resume: str | None
    """The shell command that continues a dead or failed job. Jobs of format 1 have none."""


def statuses(workspace: Workspace) -> list[JobStatus]:
    """The status of every job, the latest first."""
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
        best, score, split = _best(job, streams)
        found.append(
            JobStatus(
                name=job.name,
                key=job.key,
                kind=job.kind,
                state=state,
                progress=_progress(job, streams),
                seconds_left=_seconds_left(job, streams) if state == "running" else None,
                best=best,
                score=score,
                split=split,
                bytes=sum(sizes[name] for name in folders),
                resume=_resume(workspace, job) if state in ("dead", "failed") else None,
            )
        )
    return found


def state_of(job: Job, streams: Streams) -> State:
    """The state of a job that is not running.

    Format 1 did not record how a command ended, so there it is inferred from the streams and
    trials.
    """
    if job.config and job.end != "done":
        return job.end or "dead"
    done, planned = _finished(job, streams)
    trials = [trial for search in job.searches.values() for trial in search.trials]
    return "dead" if done < planned or any(t.state == "running" for t in trials) else "done"


def _finished(job: Job, streams: Streams) -> tuple[int, int]:
    """How many of the arms' streams have finished, and how many there are."""
    planned = [streams[key] for keys in job.arms.values() for key in keys]
    return sum(bool(each and each.finished) for each in planned), len(planned)


def _trials(job: Job) -> tuple[int, int]:
    """How many trials have ended, and how many were asked for."""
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
    """Estimate the number of tasks left to learn, and multiply it by the mean time for one."""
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
    if not job.arms:  # The finals and the confirmation may not be planned yet.
        finals = sum(not search.final for search in job.searches.values())
        left += finals * FINAL_ARMS * config.get("final_streams", 0) * tasks
        if job.sweep:
            confirming = config.get("confirm_orders", 0) * config.get("confirm_seeds", 1)
            left += CONFIRMED_ARMS * confirming * tasks
    return left * sum(each.seconds for each in begun) / learned / job.slots


def _best(job: Job, streams: Streams) -> tuple[str | None, float | None, str | None]:
    """The best arm or trial, its score, and the split that the score is on."""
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
