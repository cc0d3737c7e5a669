"""The rules that decide which trials are pruned and which setting wins.

They read only dev scores.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import TypeVar

import optuna
from optuna.trial import create_trial

from orchestrator.jobs import Trial
from trainers.stream.record import Record

K = TypeVar("K")
P_THRESHOLD = 0.1
FINALISTS = 3
"""How many of the best trials are compared with the defaults in the final."""


def is_beaten(own: Sequence[float], rival: Sequence[float]) -> bool:
    """Whether the `own` scores are worse than the paired `rival` scores, by Wilcoxon's signed-rank
    test.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize")
    study.add_trial(create_trial(value=0, intermediate_values=dict(enumerate(rival))))
    given = dict(enumerate(own))
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        pruner = optuna.pruners.WilcoxonPruner(p_threshold=P_THRESHOLD)
    return pruner.prune(study, create_trial(value=0, intermediate_values=given))


def can_be_judged(step: int, tasks: int) -> bool:
    """Whether a trial may be pruned after `step` tasks.

    Replay and distillation do nothing on the first task, so pruning starts halfway through the
    first stream.
    """
    return step >= max(2, math.ceil(tasks / 2))


def paired_scores(own: Sequence[Record], rival: Sequence[Record]) -> tuple[list[float], ...]:
    """Each task's latest score in each of a trial's streams, and the rival's at the same steps."""
    pairs = [
        (ours, theirs)
        for mine, other in zip(own, rival, strict=False)
        if (done := min(len(mine.stages), len(other.stages)))
        for ours, theirs in zip(*(r.matrix("dev")[done - 1] for r in (mine, other)), strict=True)
        if ours is not None and theirs is not None
    ]
    return [ours for ours, _ in pairs], [theirs for _, theirs in pairs]


def leader(trial: Trial, others: Sequence[Trial]) -> Trial | None:
    """The trial to compare `trial` with: the best complete one.

    Until one is complete, it is the best running trial that has reached the same step.
    """
    if complete := [other for other in others if other.state == "complete"]:
        return max(complete, key=lambda other: other.values[0])
    step = trial.progress[-1][0]
    running = [o for o in others if o.number != trial.number and o.state == "running"]
    peers = [other for other in running if step in dict(other.progress)]
    return max(peers, key=lambda other: dict(other.progress)[step], default=None)


def winner(
    raced: Mapping[K, float], final: Mapping[K, float], defaults: float | None, share: float
) -> K | None:
    """Among the finalists that beat the defaults in the final, the best over both rounds.

    `raced` and `final` hold each finalist's value in the two rounds, and `share` is the final's
    share of all their streams. Returns None if the defaults win.
    """
    ahead = [key for key, value in final.items() if defaults is None or value > defaults]
    return max(ahead, key=lambda key: (1 - share) * raced[key] + share * final[key], default=None)
