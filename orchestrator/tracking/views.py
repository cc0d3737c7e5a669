"""Saved views of MLflow's UI: its columns, order and charts, stored as tags of the experiment."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from orchestrator.jobs import Job, Sweep
from orchestrator.tracking.runs import JOB, KIND, PARENT, Runs, safe

VIEW = "mlflow.sharedViewState."
OWN = "everlearn-"
"""The start of the keys of our views. Users' own are left alone."""
PAGE = 100
"""The runs that the UI loads at first. A group's mean is over those alone."""
MOST_SETTINGS = 8
RUN_NAME = "attributes.`Run Name`"


def address(experiment: str, view: str, charts: bool = False) -> str:
    """What follows the server's URL. Without `workflowType`, MLflow opens on GenAI traces."""
    query = f"workflowType=machine_learning&viewStateShareKey={OWN}{view}"
    return f"#/experiments/{experiment}/runs?{query}" + "&compareRunsMode=CHART" * charts


def columns(kind: str, names: Iterable[str], width: int = 110) -> dict[str, int]:
    """The ids of some `metrics`, `params` or `tags`, with their widths in pixels."""
    return {f"{kind}.`{safe(name)}`": width for name in names}


def store_view(
    client: Any, experiment: str, key: str, name: str, shown: Mapping[str, int], **state: Any
) -> None:
    widths = {RUN_NAME: 250, "runDateAndNestInfo": 140, **shown}
    state |= {"selectedColumns": list(shown), "columnOrder": list(widths), "columnWidths": widths}
    view = {"name": name[:200], "createdAt": round(1000 * time.time()), "state": json.dumps(state)}
    client.set_experiment_tag(experiment, f"{VIEW}{OWN}{key}", json.dumps(view))


def store_job_views(runs: Runs, job: Job, run_id: str) -> dict[str, str]:
    """A view of the job's trials, and one of its test streams. Gives links to what it has."""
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
    objectives = [f"dev/{name}" for name in searches[0].objectives]
    names = (name for sweep in searches for trial in sweep.trials for name in trial.params)
    settings = list(map(safe, dict.fromkeys(names)))[:MOST_SETTINGS]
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
        "groupBy": by_arm if sum(map(len, job.arms.values())) <= PAGE else None,
        **_charts(charts),
    }


def _line(metric: str) -> dict[str, Any]:
    axes = {"xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0}
    return {"type": "LINE", "metricKey": metric, **axes}


def _charts(charts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """In a section above those that MLflow makes for every metric."""
    common = {"metricSectionId": "summary", "isGenerated": False, "runsCountToCompare": PAGE}
    section = {"uuid": "summary", "name": "Summary", "display": True, "isReordered": True}
    return {
        "compareRunCharts": [{"uuid": f"chart-{n}", **common, **c} for n, c in enumerate(charts)],
        "compareRunSections": [section],
        "isAccordionReordered": True,
        "runsHiddenMode": "SHOW_ALL",
    }
