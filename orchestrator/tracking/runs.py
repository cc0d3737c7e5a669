"""A job's MLflow runs. Every operation is idempotent, so it can be repeated after a crash."""

import itertools
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from orchestrator.jobs import Job
from orchestrator.workspace import Workspace
from trainers.hashing import digest
from trainers.stream.metrics import Scores

JOB, ID, KIND, LOGGED = "everlearn.job", "everlearn.id", "everlearn.kind", "everlearn.logged"
PARENT, DESCRIPTION, DESCRIBED = "mlflow.parentRunId", "mlflow.note.content", "everlearn.described"
MAX_NAME_LENGTH, DIGEST_DIGITS = 250, 8
Point = tuple[str, float | None, int]
"""A metric's name, value and step."""


@dataclass(frozen=True)
class RunSpec:
    """Describes an MLflow run. `Runs.open` finds the run by this `id`, or creates it."""

    id: str
    """Unique in its job."""
    name: str
    kind: str
    parent: "RunSpec | None" = None
    params: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Run:
    """An MLflow run that exists."""

    id: str
    started: int
    status: str
    logged: str
    """A marker of how much has been logged, stored as a tag. The caller defines its values."""


class Runs:
    """Finds, creates and writes to the MLflow runs of one job."""

    def __init__(self, workspace: Workspace, job: str) -> None:
        self.client = workspace.client()
        self.workspace, self.store, self.job = workspace, workspace.store, job
        with workspace.setup_lock():
            self.experiment = self._experiment(workspace)
        found = search(self.client, self.experiment, f"tags.`{JOB}` = '{job}'")
        self.known = {run.data.tags[ID]: _run(run) for run in found}

    @cached_property
    def shared_params(self) -> dict[str, str]:
        """The parameters that all the job's runs have: the benchmark, and any subset of it."""
        job = Job.read(self.store, self.job)
        return job.model_dump(include={"benchmark", "subset"}, exclude_defaults=True) if job else {}

    def open(self, entry: RunSpec) -> Run:
        """Return the entry's run, and create it and its parents if they do not exist."""
        if entry.id not in self.known:
            tags = {JOB: self.job, ID: entry.id, KIND: entry.kind}
            tags["mlflow.source.name"] = "everlearn"
            if entry.parent:
                tags[PARENT] = self.open(entry.parent).id
            made = self.client.create_run(self.experiment, tags=tags, run_name=entry.name)
            self.known[entry.id] = _run(made)
        run = self.known[entry.id]
        if not run.logged:
            self.log(run, params={**self.shared_params, **entry.params}, logged="0")
        return run

    def log(
        self,
        run: Run,
        points: Iterable[Point] = (),
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        logged: str | None = None,
        model: str | None = None,
    ) -> None:
        """Log metrics, parameters and tags, and then update the run's `logged` marker.

        Every point has the run's start as its timestamp, so MLflow drops a point that it already
        has. The points are also linked to the logged model with the id `model`.
        """
        from mlflow.entities import Metric, Param, RunTag

        self.client.log_batch(
            run.id,
            [
                Metric(safe(n), y, run.started, step, model)
                for n, y, step in points
                if y is not None
            ],
            [Param(safe(name), str(value)) for name, value in (params or {}).items()],
            [RunTag(safe(name), str(value)) for name, value in (tags or {}).items()],
        )
        if logged is not None:
            self.client.set_tag(run.id, LOGGED, logged)
            run.logged = logged

    def revise(self, run: Run, metrics: Scores, tags: Mapping[str, Any]) -> None:
        """Log metrics that may change when the job is extended. Each revision is a step, from 0.

        MLflow cannot delete a metric, so one that no longer has a value becomes NaN.
        """
        count, _, before = run.logged.partition(" ")
        if before != (now := digest(metrics, tags)):
            held = self.client.get_run(run.id).data.metrics if before else {}
            gone = {name: math.nan for name in held if not name.startswith("trials/")}
            values = gone | {safe(name): y for name, y in metrics.items() if y is not None}
            points = [(name, y, int(count)) for name, y in values.items()]
            self.log(run, points, tags=tags, logged=f"{int(count) + 1} {now}")

    def describe(self, run: Run, text: str) -> None:
        """Write the run's description, unless a user has written or edited it."""
        tags = self.client.get_run(run.id).data.tags
        if DESCRIPTION not in tags or tags.get(DESCRIBED) == digest(tags[DESCRIPTION]):
            self.log(run, tags={DESCRIPTION: text, DESCRIBED: digest(text)})

    def forget_error(self, run: Run) -> None:
        """Delete the `error` tag of an earlier attempt."""
        if "error" in self.client.get_run(run.id).data.tags:
            self.client.delete_tag(run.id, "error")

    def set_status(self, run: Run, status: str) -> None:
        if status == run.status:
            return
        if status == "RUNNING":
            self.client.update_run(run.id, status=status)
        else:
            self.client.set_terminated(run.id, status)
        run.status = status

    def _experiment(self, workspace: Workspace) -> str:
        from mlflow.exceptions import MlflowException

        name, found = find_experiment(self.client)
        if found:
            return found
        location = None if workspace.is_served else workspace.artifacts
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            return self.client.create_experiment(name, location, tags)
        except MlflowException:
            if found := find_experiment(self.client)[1]:  # Another machine created it first.
                return found
            raise


def find_experiment(client: Any) -> tuple[str, str | None]:
    """The name of the experiment to log to, and its id if it exists."""
    base = name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "everlearn")
    numbers = itertools.count(2)
    while (found := client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
        name = f"{base}-{next(numbers)}"  # A deleted experiment keeps its name.
    return name, found.experiment_id if found else None


def search(client: Any, experiment: str, condition: str) -> Iterator[Any]:
    """All the runs that meet the condition, the latest first."""
    return all_pages(client.search_runs, [experiment], condition)


def all_pages(find: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Yield the results from every page of one of MLflow's searches."""
    page = None
    while page is None or page.token:
        page = find(*arguments, page_token=None if page is None else page.token)
        yield from page


def safe(name: str) -> str:
    """Turn a name into one that MLflow accepts for a metric, a parameter or a tag.

    Special characters become `_`, as do dots and slashes that are not inside a word. A name that
    changes gets a digest of the original at its end, so that different names stay different.
    """
    cleaned = re.sub(r"[^\w \-./]|(?<!\w)[./]|[./](?!\w)", "_", name)
    if cleaned == name and len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{cleaned[: MAX_NAME_LENGTH - DIGEST_DIGITS - 1]}-{digest(name)[:DIGEST_DIGITS]}"


def _run(run: Any) -> Run:
    return Run(run.info.run_id, run.info.start_time, run.info.status, run.data.tags.get(LOGGED, ""))
