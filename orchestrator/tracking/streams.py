"""Logs a stream's parameters, metrics and artifacts to its MLflow run."""

import json
import platform
from collections.abc import Collection, Iterator
from functools import cache
from importlib.metadata import version
from typing import Any

from orchestrator.launch.channel import Status, read_record
from orchestrator.privacy import error_without_text, record_without_text, traceback_without_text
from orchestrator.tracking.descriptions import describe_stream
from orchestrator.tracking.jobs import log_job
from orchestrator.tracking.metrics import final_metrics
from orchestrator.tracking.removal import delete_models
from orchestrator.tracking.runs import Point, Run, Runs, RunSpec
from trainers.data.task import Task
from trainers.store.storage import Store
from trainers.stream.record import EvalSplit, Record, stream_folder
from trainers.stream.spec import StreamSpec

LIBRARIES = ("everlearn", "torch", "transformers", "peft", "ray", "optuna", "mlflow", "numpy")
STATUSES = {None: "RUNNING", "finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
ALL = "all"
"""A run's `logged` marker once all is logged. Before that, it is the number of logged tasks."""
MAX_DATASET_NAME_LENGTH = 500
"""MLflow's limit, in characters."""


def stream_params(spec: StreamSpec) -> dict[str, Any]:
    """The parameters of a stream's run: method, settings, order, seed, precision, protocol."""
    own = spec.model_dump(include={"method", "seed", "precision", "protocol"})
    return {**spec.settings, **own, "order": ",".join(spec.order)}


def log_stream(
    runs: Runs, entry: RunSpec, store: Store, spec: StreamSpec, status: Status, private: bool
) -> None:
    """Update the entry's run from the stream's record.

    If `private`, no text of the data is logged.
    """
    run, record = runs.open(entry), read_record(store, spec)
    if run.logged != ALL:
        if run.logged == "0":
            _log_datasets(runs, run, spec)
        tags = _provenance(store, spec, record)
        if status.error:
            tags["error"], trace = _error(stream_folder(store, spec.key), status.error, private)
            runs.client.log_text(run.id, trace, "error.txt")
        done = len(record.stages) if record else 0
        points = _points(record, int(run.logged)) if record else ()
        runs.log(run, points, tags=tags, logged=str(max(done, int(run.logged))))
        if record and record.finished:
            _log_result(runs, run, record_without_text(record) if private else record)
    if run.logged == ALL and not entry.parent:
        log_job(runs, entry)
    runs.set_status(run, "FINISHED" if run.logged == ALL else STATUSES[status.end])


def log_final_model(
    runs: Runs, entry: RunSpec, store: Store, spec: StreamSpec, private: Collection[Task]
) -> None:
    """Log the model of a finished stream, unless its run already has a completely logged one."""
    run, record = runs.open(entry), read_record(store, spec)
    if not (record and record.finished):
        return
    stored = runs.client.get_run(run.id)
    models = runs.client.search_logged_models([runs.experiment], f"source_run_id = '{run.id}'")
    # A model becomes an output of its run in the last step of logging it.
    outputs = {each.model_id for each in stored.outputs.model_outputs}
    if any(model.model_id in outputs for model in models):
        return
    from orchestrator.tracking.models import log_model  # imports torch

    delete_models(runs.client, stored, models)  # A half-logged model may be what filled the disk.
    record.spec = spec  # A user's method file may have moved since the stream ran.
    log_model(runs, entry, record, stream_folder(store, spec.key), private)


def locate(store: Store, spec: StreamSpec) -> dict[str, str]:
    """The tags by which `export` finds a run's stream."""
    return {"everlearn.stream": spec.key, "everlearn.storage": store.root}


def _log_datasets(runs: Runs, run: Run, spec: StreamSpec) -> None:
    """Log each task as a data set, with its name and digest but none of its rows."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    source = json.dumps({"tags": runs.shared_params})
    context = [InputTag("mlflow.data.context", "training")]
    tasks = [
        Dataset(task[:MAX_DATASET_NAME_LENGTH], spec.data[task], "code", source)
        for task in spec.order
    ]
    runs.client.log_inputs(run.id, [DatasetInput(task, context) for task in tasks])


def _error(folder: Store, message: str, private: bool) -> tuple[str, str]:
    """The message and the traceback to log."""
    trace = (folder.read("error.txt") or b"").decode(errors="replace")
    if not private:
        return message, trace or message
    message = f"{error_without_text(message)} See {folder.path('error.txt')}"
    return message, traceback_without_text(trace) + message


def _provenance(store: Store, spec: StreamSpec, record: Record | None) -> dict[str, Any]:
    """The tags that say where the stream is stored, and which data, code and worker it used."""
    worker = stream_folder(store, spec.key).load_if_intact("worker.json", json.loads) or {}
    return {
        **locate(store, spec),
        **_versions(),
        **{f"data.{task}": checksum for task, checksum in spec.data.items()},
        **{f"worker.{name}": value for name, value in worker.items()},
        **({"worker.device": record.device} if record else {}),
        "target": spec.target,
        "version.backbone": spec.revision,
        "version.code": spec.code,
    }


@cache
def _versions() -> dict[str, str]:
    found = {name: version(name) for name in LIBRARIES} | {"python": platform.python_version()}
    return {f"version.{name}": number for name, number in found.items()}


def _splits(record: Record) -> list[EvalSplit]:
    return ["dev", "test"] if record.spec.test else ["dev"]


def _points(record: Record, logged: int) -> Iterator[Point]:
    """The metrics of the tasks after the first `logged`.

    The step of a score is the number of tasks learned. That of a loss, or of the learning curve, is
    the optimiser step.
    """
    steps = sum(stage.steps for stage in record.stages[:logged])
    for done, stage in enumerate(record.stages[logged:], logged + 1):
        so_far = record.model_copy(update={"stages": record.stages[:done]})
        for split in _splits(record):
            if scored := getattr(stage, split):
                metrics = so_far.metrics(split)
                yield from ((f"{split}/{n}", metrics[n], done) for n in ("score", "forgetting"))
                yield from ((f"{split}/task/{t}", y["score"], done) for t, y in scored.items())
        yield from ((f"notes/{name}", value, done) for name, value in stage.notes.items())
        if stage.steps:  # Without steps, its point would overwrite that of the previous task.
            yield from (("dev/learning_curve", y, steps + step) for step, y in stage.curve)
        for name, series in stage.history.items():
            if name.startswith("teacher"):  # A teacher counts its own steps.
                yield from ((f"train/{name}/{stage.task}", y, step) for step, y in series)
            else:
                yield from ((f"train/{name}", y, steps + step) for step, y in series)
        steps += stage.steps


def _log_result(runs: Runs, run: Run, record: Record) -> None:
    """Log a finished stream's matrices, pseudo samples, record and final metrics."""
    from orchestrator.report.figures import svg
    from orchestrator.report.heat_maps import matrix_figure

    client, order = runs.client, record.spec.order
    runs.forget_error(run)
    for split in _splits(record):
        rows = [[task, *row] for task, row in zip(order, record.matrix(split), strict=True)]
        _log_table(runs, run, f"{split}_matrix.json", ["after learning", *order], rows)
        client.log_text(run.id, svg(matrix_figure(record, split)), f"{split}_matrix.svg")
    samples = [
        [stage.task, sample["task"], sample["text"], sample["label"]]
        for stage in record.stages
        for sample in stage.samples
    ]
    if samples:
        _log_table(runs, run, "pseudo_samples.json", ["before", "task", "text", "label"], samples)
    client.log_text(run.id, record.model_dump_json(), "record.json")
    tables = [f"{split}_matrix.json" for split in _splits(record)]
    if samples:
        tables.append("pseudo_samples.json")
    listed = json.dumps([{"path": name, "type": "table"} for name in tables])
    points = [(name, value, len(order)) for name, value in final_metrics([record]).items()]
    runs.describe(run, describe_stream(record))
    runs.log(run, points, tags={"mlflow.loggedArtifacts": listed}, logged=ALL)


def _log_table(runs: Runs, run: Run, name: str, columns: list[str], rows: list[Any]) -> None:
    """Log a table in MLflow's format. Its own `log_table` would add the rows again if repeated."""
    runs.client.log_dict(run.id, {"columns": columns, "data": rows}, name)
