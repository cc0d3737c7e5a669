"""The final metrics that are logged. A name means the same on a stream, trial, job or model."""

from collections.abc import Iterable, Sequence

from orchestrator.jobs import Sweep, stored_record
from trainers.store.storage import Store
from trainers.stream.metrics import Scores, mean
from trainers.stream.record import Record


def final_metrics(records: Sequence[Record]) -> Scores:
    """Each metric's mean over the streams. `score` is on test, and `dev/score` on dev.

    LCA and the costs have one value for a stream, and so have no prefix on any run.
    """
    each = list(map(_of_stream, records))
    names = dict.fromkeys(name for metrics in each for name in metrics)
    return {name: mean(metrics.get(name) for metrics in each) for name in names}


def search_metrics(
    store: Store, sweep: Sweep, streams: Iterable[str], values: Iterable[float]
) -> Scores:
    """The metrics of a trial or a finalist: its streams' means, and its objectives' `values`."""
    records = [stored_record(store, key) for key in streams]
    finished = [record for record in records if record and record.finished]
    objectives = {f"dev/{name}": y for name, y in zip(sweep.objectives, values, strict=False)}
    return (final_metrics(finished) if len(finished) == len(records) else {}) | objectives


def winner_metrics(store: Store, sweep: Sweep) -> Scores:
    """The winner's dev metrics, from its trial or, if it was not a trial, from the final."""
    if sweep.best is not None:
        trial = sweep.trials[sweep.best]
        return search_metrics(store, sweep, trial.streams, trial.values)
    if sweep.final and (defaults := sweep.final[-1]).value is not None:
        return search_metrics(store, sweep, defaults.streams, [defaults.value])
    return {}


def _of_stream(record: Record) -> Scores:
    plain = {"lca", "training_seconds", "scoring_seconds", *record.stages[-1].footprint}
    found = {n if n in plain else f"dev/{n}": y for n, y in record.metrics("dev").items()}
    return found | (record.metrics("test") if record.spec.test else {})
