"""Logs the MLflow runs of a job, and of the trials, finalists and tunings in it."""

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.jobs import Finalist, Sweep, Trial
from orchestrator.report.results import Result, read_results
from orchestrator.statistics.tables import ranked
from orchestrator.tracking.descriptions import describe_job, outcome, winner
from orchestrator.tracking.metrics import final_metrics, search_metrics, winner_metrics
from orchestrator.tracking.overview import RESULT, list_job, store_overview
from orchestrator.tracking.runs import Runs, RunSpec
from orchestrator.tracking.views import store_job_views
from trainers.hashing import digest
from trainers.stream.metrics import Scores

TRIAL_STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
ARM_STATISTICS = ("mean", "aopd", "mopd", "order_variance", "seed_variance")
REPORTED = "everlearn.reported"
"""The tag with a digest of what the logged report shows, so that it is not rendered twice."""


def log_trial(runs: Runs, entry: RunSpec, trial: Trial, sweep: Sweep) -> None:
    """Update a trial's run.

    Once the trial has ended, log its values there and on the parent run.
    """
    run = runs.open(entry)
    just_completed = trial.state == "complete" and run.logged != "complete"
    if run.logged != trial.state and trial.state != "running":
        values = zip(sweep.objectives, trial.values, strict=False)
        assert entry.parent
        runs.log(runs.open(entry.parent), [(f"trials/{n}", y, trial.number) for n, y in values])
        streams = trial.streams if just_completed else []
        metrics = search_metrics(runs.store, sweep, streams, trial.values)
        points = [(name, value, 0) for name, value in metrics.items()]
        points += [("dev/progress", value, step) for step, value in trial.progress]
        tags = {"state": trial.state} | ({"error": trial.error} if trial.error else {})
        if run.logged == "failed":  # It had failed in an outage, and has been run again.
            runs.forget_error(run)
        runs.log(run, points, tags=tags, logged=trial.state)
    runs.set_status(run, TRIAL_STATUSES.get(trial.state, "RUNNING"))
    if just_completed and entry.parent and not entry.parent.parent:
        list_job(runs.client, runs.client.get_run(runs.open(entry.parent).id))


def log_finalist(runs: Runs, entry: RunSpec, finalist: Finalist, sweep: Sweep) -> None:
    run, values = runs.open(entry), [] if finalist.value is None else [finalist.value]
    runs.revise(run, search_metrics(runs.store, sweep, finalist.streams, values), {})
    runs.set_status(run, "FINISHED" if values else "FAILED")


def log_tuning(runs: Runs, entry: RunSpec, sweep: Sweep) -> None:
    """Log the settings that the tuning of one arm chose, and their dev metrics."""
    run, best = runs.open(entry), sweep.describe_best()
    tags = {f"chosen.{name}": value for name, value in best["params"].items()}
    tags |= {"best_trial": sweep.best, RESULT: winner(sweep)}
    runs.revise(run, winner_metrics(runs.store, sweep), tags)
    runs.set_status(run, "FINISHED" if sweep.completed() else "FAILED")


def open_job(runs: Runs, entry: RunSpec) -> None:
    runs.set_status(runs.open(entry), "RUNNING")
    log_job(runs, entry)


def log_job(runs: Runs, entry: RunSpec) -> Result:
    """Log the job's description, config, saved views and rows in the overview.

    Returns its analysis.
    """
    run, [result] = runs.open(entry), read_results(runs.store, [runs.job])
    configs = list(result.job.config_files().items())
    for name, text in configs:
        runs.client.log_text(run.id, text, "config.yaml" if name == configs[-1][0] else name)
    links = store_job_views(runs, result.job, run.id)
    runs.describe(run, describe_job(runs.workspace, result, links))
    runs.log(run, tags={RESULT: outcome(result)})
    list_job(runs.client, runs.client.get_run(run.id))
    store_overview(runs.client, runs.experiment)
    return result


def log_summary(
    runs: Runs, entry: RunSpec, files: Mapping[str, str], tags: Mapping[str, Any], failed: bool
) -> None:
    """Log the metrics, the `files` and the report of a study or a sweep that has ended."""
    from orchestrator.report.page import render_report

    run, result = runs.open(entry), log_job(runs, entry)
    if result.job.kind == "study":
        analysis = {key: value for key, value in result.analysis.items() if key != "subset"}
        files = {**files, "study.json": json.dumps(analysis, indent=1)}
    metrics = _job_metrics(runs, result)
    version = digest(metrics, files)
    if runs.client.get_run(run.id).data.tags.get(REPORTED) != version:
        for name, text in {**files, "report.html": render_report([result.without_text()])}.items():
            runs.client.log_text(run.id, text, name)
    runs.revise(run, metrics, {**tags, REPORTED: version})
    runs.set_status(run, "FAILED" if failed else "FINISHED")


def close_runs(runs: Runs, status: str) -> None:
    """End every run of the job that is still open, including any that a killed command left."""
    for run in runs.known.values():
        if run.status == "RUNNING":
            runs.set_status(run, status)


def _job_metrics(runs: Runs, result: Result) -> Scores:
    """The metrics of a study's best method or a sweep's winner, and some statistics of each arm."""
    methods, sweep = result.analysis["methods"], result.job.sweep
    leader = "best" if sweep else next(iter(ranked(result.analysis)), "")
    found = final_metrics(result.arms.get(leader, ()))
    if sweep:  # A sweep's dev metrics are those of the search, not of the confirmation.
        found = {name: value for name, value in found.items() if not name.startswith("dev/")}
        found = winner_metrics(runs.store, sweep) | found
    return found | {
        f"{k}/{name}": each[name] for k, each in methods.items() for name in ARM_STATISTICS
    }
