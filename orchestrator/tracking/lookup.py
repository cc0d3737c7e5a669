"""From a job or an MLflow run to the stream whose model to export."""

import re
from typing import NamedTuple

from orchestrator.jobs import Job, jobs_named, read_jobs
from orchestrator.passwords import hide_passwords
from orchestrator.tracking.refusals import refusal
from orchestrator.tracking.runs import JOB
from orchestrator.workspace import Workspace
from trainers.errors import InputError, unknown
from trainers.store.storage import Store
from trainers.stream.record import Record, stream_folder

ORDER = "The order is: export JOB MODEL_DIR."


class Choice(NamedTuple):
    folder: Store
    """The stream's."""
    job: Job | None
    among: int = 0
    """Of how many streams it is the best on dev. 0 if it was not chosen so."""
    notes: tuple[str, ...] = ()


def find_stream(workspace: Workspace, name: str, method: str | None = None) -> Choice:
    """`name` is an MLflow run's id, or a job's name or key."""
    jobs = read_jobs(workspace.store)
    is_job = any(name in (job.name, job.key) or (method and name == job.run_id) for job in jobs)
    if not is_job and (re.fullmatch("[0-9a-f]{32}", name) or not jobs):
        return _of_run(workspace, name, method)
    try:
        job, *older = jobs_named(jobs, name)
    except InputError as error:
        raise InputError(f"{error} {ORDER}") from None
    keys = ", ".join(other.key for other in older)
    notes = [f"This is the latest job of that name. The keys of the others: {keys}."] * bool(older)
    choice = _of_job(workspace.store, job, method)
    return choice._replace(notes=(*notes, *choice.notes))


def _of_job(store: Store, job: Job, method: str | None) -> Choice:
    """Test scores have no say in the choice."""
    arms = job.records(store)
    if job.sweep and job.sweep.exported and not arms.get("best"):  # it was not confirmed
        winner = Record.read(stream_folder(store, job.sweep.exported))
        arms = {"best": [winner] if winner else []}
    if not any(arms.values()):
        raise InputError(f"{job.name} has no finished stream to export. Run its command again.")
    label = _arm(job, arms, method)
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


def _arm(job: Job, arms: dict[str, list[Record]], method: str | None) -> str:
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
        if _name(method) in {label.lower(), *(_name(record.spec.method) for record in records)}
    ]
    if not labels:
        raise unknown("method", method, arms)
    if len(labels) > 1 and not job.sweep:
        raise InputError(f"Several arms of {job.name} use {method}. Name one: {', '.join(labels)}.")
    return labels[0]


def _name(method: str) -> str:
    return method.rpartition(":")[2].lower()


def _of_run(workspace: Workspace, run_id: str, method: str | None) -> Choice:
    """A run's stream, or a sweep's best."""
    from mlflow.exceptions import MlflowException

    if not (workspace.server or workspace.database.is_file()):
        raise InputError(f"{workspace.folder} has no runs. Give --workspace.")
    if not re.fullmatch(r"\w+", run_id):
        raise InputError(f"{run_id!r} is no run's id, and {workspace.store.root} has no jobs.")
    try:
        tags = workspace.client().get_run(run_id).data.tags
    except MlflowException as error:
        cause = refusal(error, workspace) or hide_passwords(error.message)[:300]
        raise InputError(f"Cannot find the run {run_id}: {cause}") from None
    if "everlearn.stream" not in tags:
        kind = tags.get("everlearn.kind", "run")
        advice = "Give --method, or" if kind == "study" else "Give"
        raise InputError(f"This {kind} has no one model. {advice} the id of one of its streams.")
    # The workspace's own storage comes first, in case it has moved since the run.
    store, key = workspace.store, tags["everlearn.stream"]
    if not stream_folder(store, key).exists("record.json"):
        store = Store(tags["everlearn.storage"])
    folder, job = stream_folder(store, key), Job.read(store, tags[JOB]) if JOB in tags else None
    if method and (record := Record.read(folder)):
        labels = [label for label, keys in job.arms.items() if key in keys] if job else []
        if _name(method) not in map(_name, [record.spec.method, *labels]):
            raise InputError(f"That run's method is {record.spec.method}, not {method}.")
    return Choice(folder, job)
