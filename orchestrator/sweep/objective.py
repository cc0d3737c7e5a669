"""Computes a trial's objective values. Only dev scores are read."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from orchestrator.config import Objective
from trainers.stream.metrics import mean
from trainers.stream.record import Record

DIRECTIONS: dict[Objective, dict[str, Literal["maximize", "minimize"]]] = {
    "mean": {"score": "maximize"},
    "worst": {"worst_order": "maximize"},
    "forgetting": {"score": "maximize", "forgetting": "minimize"},
    "size": {"score": "maximize", "stored_parameters": "minimize"},
}


def values(objective: Objective, records: Sequence[Record]) -> list[float | None]:
    """The value of each objective, from a trial's finished streams."""
    metrics = [record.metrics("dev") for record in records]
    scores = [(r.spec.order, m["score"]) for r, m in zip(records, metrics, strict=True)]
    others = list(DIRECTIONS[objective])[1:]
    return [_combine(objective, scores), *(mean(m[name] for m in metrics) for name in others)]


def progress(objective: Objective, records: Sequence[Record]) -> list[tuple[int, float]]:
    """A trial's intermediate values, as (step, value), with a step for each task of each stream.

    A value combines the current stream's score with the final scores of the earlier streams. All
    trials share their orders and seeds, so their values at one step are paired. The first values
    are known during the first stream, before the others need to start.
    """
    points, step = [], 0
    finals: list[tuple[tuple[str, ...], float | None]] = []
    for record in records:
        score = None
        for stage in record.stages:
            step, score = step + 1, stage.score("dev")
            if (value := _combine(objective, [*finals, (record.spec.order, score)])) is not None:
                points.append((step, value))
        finals.append((record.spec.order, score))
    return points


def _combine(
    objective: Objective, scores: Sequence[tuple[tuple[str, ...], float | None]]
) -> float | None:
    """The mean of the streams' scores or, for `worst`, the lowest mean of any order."""
    overall = mean(score for _, score in scores)
    if overall is None or objective != "worst":
        return overall
    by_order = defaultdict(list)
    for order, score in scores:
        by_order[order].append(score or 0.0)
    return min(map(statistics.fmean, by_order.values()))
