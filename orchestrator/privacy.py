"""Removes users' rows, and any text made from them, from results before they go to MLflow."""

import re

from orchestrator.jobs import Job, Trial
from trainers.stream.record import Record

OTHER_TEXT = "(not a label)"
WITHHELD = "Its message may quote your data, so MLflow does not get it."


def record_without_text(record: Record) -> Record:
    """Copy the record without pseudo samples, or generated predictions that are not labels."""
    labels = {label for known in record.closing.labels.values() for label in known}
    confusions = {
        task: [(gold, guess if guess in labels else OTHER_TEXT, n) for gold, guess, n in mistakes]
        for task, mistakes in record.closing.confusions.items()
        if task in record.closing.labels
    }
    stages = [stage.model_copy(update={"samples": []}) for stage in record.stages]
    closing = record.closing.model_copy(update={"confusions": confusions})
    return record.model_copy(update={"stages": stages, "closing": closing})


def job_without_text(job: Job) -> Job:
    """Copy the job without the error messages of its trials."""
    job = job.model_copy(deep=True)
    for sweep in job.searches.values():
        sweep.trials = [trial_without_text(trial) for trial in sweep.trials]
    return job


def trial_without_text(trial: Trial) -> Trial:
    return trial.model_copy(update={"error": trial.error and error_without_text(trial.error)})


def error_without_text(error: str) -> str:
    """Keep only the exception's type from `Type: message`."""
    kind = re.match(r"\w+(?=:|$)", error)
    return f"{kind[0] if kind else 'It failed'}. {WITHHELD}"


def traceback_without_text(traceback: str) -> str:
    """Keep only the lines that name a file, a line number and a function."""
    return "".join(re.findall(r'^  File ".*", line \d+, in \S+\n', traceback, re.MULTILINE))
