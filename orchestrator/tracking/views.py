"""Saved views for MLflow's UI: columns, sorting and charts, stored as tags of the experiment."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from orchestrator.jobs import Job, Sweep
from orchestrator.tracking.runs import JOB, KIND, PARENT, Runs, safe

VIEW = "mlflow.sharedViewState."
VIEW_PREFIX = "everlearn-"
"""The prefix of the keys of Everlearn's views. Views that users save are never changed."""
PAGE_SIZE = 100
"""How many runs the UI loads at first. It averages a group over those runs only."""
MAX_SETTINGS = 8
RUN_NAME = "attributes.`Run Name`"


def address(experiment: str, view: str, charts: bool = False) -> str:
    """A view's address, relative to the server's URL.

    Without `workflowType`, MLflow would open its page of GenAI traces.
    """
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW_PREFIX}{view}"
    return f"#/experiments/{experiment}/runs?{query}" + ("&compareRunsMode=CHART" if charts else "")


def columns(kind: str, names: Iterable[str], width: int = 110) -> dict[str, int]:
    """Map the column ids of some `metrics`, `params` or `tags` to their width in pixels."""
    return {f"{kind}.`{safe(name)}`": width for name in names}


def store_view(
    client: Any, experiment: str, key: str, name: str, shown: Mapping[str, int], **state: Any
) -> None:
    """Save a view with the columns in `shown`. `state` holds further keys of the UI's state."""
    widths = {RUN_NAME: 250, "runDateAndNestInfo": 140, **shown}
    state |= {"selectedColumns": list(shown), "columnOrder": list(widths), "columnWidths": widths}
    view = {"name": name[:200], "createdAt": round(1000 * time.time()), "state": json.dumps(state)}
    client.set_experiment_tag(experiment, f"{VIEW}{VIEW_PREFIX}{key}", json.dumps(view))


def store_job_views(runs: Runs, job: Job, run_id: str) -> dict[str, str]:
    """Save views of the job's trials and test streams. Returns links to them, by their text."""
    views, links = {}, {}
    if searches := list(job.searches.values()):
        views["trials"] = _trials(job, searches)
    if job.kind != "run" and job.arms:
        views["streams"] = _streams(job, run_id)
    for part, state in views.items():
        key = f"{run_id}-{part}"
        store_view(runs.client, runs.experiment, key, f"{job.name}: {part}", **state)
        links[f"The {part}, best first"] = address(runs.experiment, key)
        links[f"Charts of the {part}"] = address(runs.experiment, key, charts=True)
    if job.kind != "run":
        links["report.html"] = (
            f"#/experiments/{runs.experiment}/runs/{run_id}/artifacts/report.html"
        )
    return links


def _trials(job: Job, searches: Sequence[Sweep]) -> dict[str, Any]:
    """The view of a job's trials, the best first."""
    objectives = [f"dev/{name}" for name in searches[0].objectives]
    names = (name for sweep in searches for trial in sweep.trials for name in trial.params)
    settings = list(map(safe, dict.fromkeys(names)))[:MAX_SETTINGS]
    charts: list[dict[str, Any]] = [_line("dev/progress")]
    if len(searches) == 1 and settings:
        charts += [{"type": "PARALLEL", "selectedParams": settings, "selectedMetrics": objectives}]
    axes = [("METRIC", name) for name in objectives[1:]] + [("PARAM", name) for name in settings]
    score = {"type": "METRIC", "key": objectives[0]}
    charts += [{"type": "SCATTER", "xaxis": {"type": t, "key": k}, "yaxis": score} for t, k in axes]
    metrics = columns("metrics", dict.fromkeys([*objectives, "dev/score", "dev/forgetting"]), 130)
    return {
        "shown": metrics | columns("params", settings, 130) | columns("tags", ["state"]),
        "searchFilter": f"tags.`{JOB}` = '{job.key}' and tags.`{KIND}` = 'trial'",
        "orderByKey": next(iter(metrics)),
        "orderByAsc": False,
        **_charts(charts),
    }


def _streams(job: Job, run_id: str) -> dict[str, Any]:
    """The view of a job's test streams, grouped by arm if they fit on one page."""
    metrics = columns("metrics", ["score", "forgetting", "dev/score", "stored_examples"], 130)
    charts = [_line("test/score")]
    charts += [{"type": "BAR", "metricKey": name} for name in ("score", "forgetting")]
    by_arm = {
        "aggregateFunction": "average",
        "groupByKeys": [{"mode": "param", "groupByData": "arm"}],
    }
    return {
        "shown": metrics | columns("params", ["seed"], 70) | columns("params", ["order"], 400),
        "searchFilter": f"tags.`{PARENT}` = '{run_id}' and tags.`{KIND}` = 'stream'",
        "orderByKey": next(iter(metrics)),
        "orderByAsc": False,
        "groupBy": by_arm if sum(map(len, job.arms.values())) <= PAGE_SIZE else None,
        **_charts(charts),
    }


def _line(metric: str) -> dict[str, Any]:
    axes = {"xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0}
    return {"type": "LINE", "metricKey": metric, **axes}


def _charts(charts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The state that puts these charts in a section above MLflow's automatic ones."""
    common = {"metricSectionId": "summary", "isGenerated": False, "runsCountToCompare": PAGE_SIZE}
    section = {"uuid": "summary", "name": "Summary", "display": True, "isReordered": True}
    return {
        "compareRunCharts": [{"uuid": f"chart-{n}", **common, **c} for n, c in enumerate(charts)],
        "compareRunSections": [section],
        "isAccordionReordered": True,
        "runsHiddenMode": "SHOW_ALL",
    }
