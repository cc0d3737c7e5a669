"""The saved view that `ui` opens: each job, the latest first, followed by a few of its runs.

MLflow nests runs only when they are sorted by time, so this view is flat and sorted by a tag. It is
built only from what MLflow holds, and so also covers runs logged by earlier versions.
"""

from collections import defaultdict
from typing import Any

from orchestrator.tracking.runs import JOB, KIND, PARENT, find_experiment, search
from orchestrator.tracking.views import (
    MAX_SETTINGS,
    VIEW,
    VIEW_PREFIX,
    address,
    columns,
    store_view,
)

PLACE, RESULT = "everlearn.place", "result"
"""The tags with a run's sort key in the overview, and with a job's result in one line."""
LISTED = f"tags.`{PLACE}` LIKE '%'"
TRIALS_LISTED, FIRST_ROWS = 5, 40
NOT_SETTINGS = ("arm", "arms", "subset")
MAX_TIMESTAMP = 10**14
"""A time in milliseconds. A job's start is subtracted from it, so that later jobs sort first."""


def opening_address(client: Any) -> str:
    """Update the overview, and return its address relative to the server's URL."""
    if not (experiment := find_experiment(client)[1]):
        return ""
    kinds = (f"tags.`{KIND}` = '{kind}'" for kind in ("run", "study", "sweep"))
    found = (run for kind in kinds for run in search(client, experiment, kind))
    jobs = {run.info.run_id: run for run in found if PARENT not in run.data.tags}
    for job in jobs.values():
        if PLACE not in job.data.tags or job.info.status != "FINISHED":
            list_job(client, job)
    for tag in client.get_experiment(experiment).tags:
        run_id, _, part = tag.removeprefix(VIEW + VIEW_PREFIX).partition("-")
        # Delete the views of jobs that no longer exist.
        if tag.startswith(VIEW + VIEW_PREFIX) and part and run_id not in jobs:
            client.delete_experiment_tag(experiment, tag)
    store_overview(client, experiment)
    return address(experiment, "overview")


def list_job(client: Any, job: Any) -> None:
    """Tag the runs that the overview lists for a job: its own, its best trials, and a stream of
    each arm.
    """
    experiment, start = job.info.experiment_id, f"{MAX_TIMESTAMP - job.info.start_time:014}"
    rows = [job, *_best_trials(client, job), *_first_streams(client, job)]
    places = {run.info.run_id: f"{start} {place:03}" for place, run in enumerate(rows)}
    for run in search(client, experiment, f"{LISTED} and tags.`{JOB}` = '{job.data.tags[JOB]}'"):
        if run.info.run_id not in places:
            client.delete_tag(run.info.run_id, PLACE)
    for run in rows:
        if run.data.tags.get(PLACE) != places[run.info.run_id]:
            client.set_tag(run.info.run_id, PLACE, places[run.info.run_id])


def store_overview(client: Any, experiment: str) -> None:
    """Save the overview.

    Its columns are the scores, and the settings that differ in its first rows.
    """
    rows = client.search_runs(
        [experiment], LISTED, max_results=FIRST_ROWS, order_by=[f"tags.`{PLACE}`"]
    )
    values = defaultdict(set)
    for run in sorted(rows, key=lambda run: run.data.tags[KIND] != "trial"):
        for name, value in run.data.params.items():
            values[name].add(value)
    differing = [name for name in values if len(values[name]) > 1 and name not in NOT_SETTINGS]
    # These come last, because the names of the runs already show them.
    differing.sort(key=lambda name: name in ("method", "seed", "order"))
    shown = columns("metrics", ["score", "dev/score"], 90) | columns("params", differing[:2], 100)
    shown |= columns("tags", [RESULT], 360) | columns("metrics", ["forgetting"], 90)
    shown |= columns("params", ["subset"], 250) | columns("params", differing[2:MAX_SETTINGS])
    order = {"orderByKey": f"tags.`{PLACE}`", "orderByAsc": True}
    store_view(client, experiment, "overview", "Overview", shown, searchFilter=LISTED, **order)
    store_view(client, experiment, "nested", "All runs, nested", shown)


def _children(job: Any, kind: str) -> str:
    """The search filter for a job's child runs of this kind."""
    return f"tags.`{PARENT}` = '{job.info.run_id}' and tags.`{KIND}` = '{kind}'"


def _best_trials(client: Any, job: Any) -> list[Any]:
    objective = "worst_order" if job.data.params.get("objective") == "worst" else "score"
    return client.search_runs(
        [job.info.experiment_id],
        f"{_children(job, 'trial')} and attributes.status = 'FINISHED'",
        max_results=TRIALS_LISTED,
        order_by=[f"metrics.`dev/{objective}` DESC", "attributes.start_time"],
    )


def _first_streams(client: Any, job: Any) -> list[Any]:
    """Each arm's stream with the first order and the lowest seed, the best first."""
    condition = f"{_children(job, 'stream')} and attributes.run_name LIKE '% o1 s%'"
    streams = search(client, job.info.experiment_id, condition)
    firsts: dict[str, Any] = {}
    for run in sorted(streams, key=lambda run: int(run.data.params.get("seed", 0))):
        firsts.setdefault(run.data.params.get("arm"), run)
    if job.data.tags[KIND] == "sweep":  # A sweep lists only its winner.
        firsts.pop("defaults", None)
    return sorted(firsts.values(), key=lambda run: -run.data.metrics.get("score", 0))
