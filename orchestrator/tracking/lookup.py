"""Finds the stream whose model `export` writes, given a job or an MLflow run."""

import re
from typing import NamedTuple

from orchestrator.config import default_label
from orchestrator.jobs import Job, jobs_named, read_jobs
from orchestrator.passwords import hide_passwords
from orchestrator.tracking.refusals import refusal
from orchestrator.tracking.runs import JOB
from orchestrator.workspace import Workspace
from trainers.errors import InputError, unknown
from trainers.store.storage import Store
from trainers.stream.record import RECORD, Record, stream_folder

USAGE = "The arguments are: export JOB MODEL_DIR."


class Choice(NamedTuple):
    """The stream that was chosen for export."""

    folder: Store
    """The stream's folder in the storage."""
    job: Job | None
    among: int = 0
    """The number of streams among which it has the best dev score. 0 if it was not chosen by score.
    """
    notes: tuple[str, ...] = ()


def find_stream(workspace: Workspace, name: str, method: str | None = None) -> Choice:
    """Choose the stream to export. `name` is an MLflow run's id, or a job's name or key."""
    jobs = read_jobs(workspace.store)
    is_job = any(name in (job.name, job.key) or (method and name == job.run_id) for job in jobs)
    if not is_job and (re.fullmatch("[0-9a-f]{32}", name) or not jobs):
        return _choose_from_run(workspace, name, method)
    try:
        job, *older = jobs_named(jobs, name)
    except InputError as error:
        raise InputError(f"{error} {USAGE}") from None
    choice = _choose_from_job(workspace.store, job, method)
    if not older:
        return choice
    keys = ", ".join(other.key for other in older)
    note = f"This is the latest job of that name. The keys of the others: {keys}."
    return choice._replace(notes=(note, *choice.notes))


def _choose_from_job(store: Store, job: Job, method: str | None) -> Choice:
    """Choose the arm's best stream on dev that still has weights. Test scores are not read."""
    arms = job.records(store)
    if job.sweep and job.sweep.exported and not arms.get("best"):  # It has no confirmation.
        winner = Record.read(stream_folder(store, job.sweep.exported))
        arms = {"best": [winner] if winner else []}
    if not any(arms.values()):
        raise InputError(f"{job.name} has no finished stream to export. Run its command again.")
    label = _arm_label(job, arms, method)
    if not arms[label]:
        raise InputError(f"{label} has no finished stream in {job.name}. Run its command again.")
    kept = [record for record in arms[label] if record.has_state(stream_folder(store, record.key))]
    if not kept:
        raise InputError(f"The weights of {label} in {job.name} are gone. Run its command again.")
    best, of_all = (
        max(some, key=lambda r: r.stages[-1].score("dev") or 0) for some in (kept, arms[label])
    )
    if best is of_all:
        return Choice(stream_folder(store, best.key), job, len(arms[label]))
    note = "The best stream's weights are gone. This is the best of those that have theirs."
    return Choice(stream_folder(store, best.key), job, notes=(note,))


def _arm_label(job: Job, arms: dict[str, list[Record]], method: str | None) -> str:
    """The label that `method` stands for. In a sweep, a method's name stands for the winner."""
    if method is None:
        if len(arms) > 1 and not job.sweep:
            raise InputError(f"{job.name} has several methods. Give --method: {', '.join(arms)}.")
        return next(iter(arms))
    if method in arms:
        return method
    labels = [
        label
        for label, records in arms.items()
        if default_label(method)
        in {label.lower(), *(default_label(record.spec.method) for record in records)}
    ]
    if not labels:
        raise unknown("method", method, arms)
    if len(labels) > 1 and not job.sweep:
        raise InputError(f"Several arms of {job.name} use {method}. Name one: {', '.join(labels)}.")
    return labels[0]


def _choose_from_run(workspace: Workspace, run_id: str, method: str | None) -> Choice:
    """Find the stream of an MLflow run. For a sweep's run, that is the winner's stream."""
    from mlflow.exceptions import MlflowException

    if not (workspace.server or workspace.database.is_file()):
        raise InputError(f"{workspace.folder} has no runs. Give --workspace.")
    if not re.fullmatch(r"\w+", run_id):
        raise InputError(f"{run_id!r} is not a run's id, and {workspace.store.root} has no jobs.")
    try:
        tags = workspace.client().get_run(run_id).data.tags
    except MlflowException as error:
        cause = refusal(error, workspace) or hide_passwords(error.message)[:300]
        raise InputError(f"Cannot find the run {run_id}: {cause}") from None
    if "everlearn.stream" not in tags:
        kind = tags.get("everlearn.kind", "run")
        advice = "Give --method, or" if kind == "study" else "Give"
        raise InputError(f"This {kind} has no single model. {advice} the id of one of its streams.")
    # The workspace's own storage comes first, in case it has moved since the run.
    store, key = workspace.store, tags["everlearn.stream"]
    if not stream_folder(store, key).exists(RECORD):
        store = Store(tags["everlearn.storage"])
    folder, job = stream_folder(store, key), Job.read(store, tags[JOB]) if JOB in tags else None
    if method and (record := Record.read(folder)):
        labels = [label for label, keys in job.arms.items() if key in keys] if job else []
        if default_label(method) not in map(default_label, [record.spec.method, *labels]):
            raise InputError(f"That run's method is {record.spec.method}, not {method}.")
    return Choice(folder, job)
