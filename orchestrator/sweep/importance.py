"""Estimates how much each setting affected the objective of a search."""

import numpy as np

from orchestrator.jobs import Sweep, Trial

MIN_TRIALS = 4


def estimates(sweep: Sweep) -> list[tuple[Trial, float]]:
    """Pair each trial with its value.

    A pruned trial has none, so it gets the best trial's value, minus its gap to that trial at the
    step where it was pruned.
    """
    complete = sweep.completed()
    found = [(trial, trial.values[0]) for trial in complete]
    leading = dict(complete[0].progress) if complete else {}
    for trial in sweep.trials:
        if trial.state == "pruned" and trial.progress and trial.progress[-1][0] in leading:
            step, value = trial.progress[-1]
            found.append((trial, complete[0].values[0] + value - leading[step]))
    return found


def importance(sweep: Sweep) -> dict[str, float]:
    """Each setting's share of the first objective's variance, by Optuna's fANOVA."""
    import optuna

    found, rng = estimates(sweep), np.random.default_rng(0)
    trials, values = [trial for trial, _ in found], [value for _, value in found]
    names = sorted({name for trial in trials for name in trial.params})
    ranks = {name: _ranks(trials, name, rng) for name in names}
    kinds = {k: optuna.distributions.IntDistribution(0, max(r)) for k, r in ranks.items() if any(r)}
    if len(trials) < MIN_TRIALS or not kinds or not np.ptp(values):
        return {}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize")
    for place, value in enumerate(values):
        params = {name: ranks[name][place] for name in kinds}
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=dict(kinds), value=value)
        )
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, seed=0)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _ranks(trials: list[Trial], name: str, rng: np.random.Generator) -> list[int]:
    """The rank of each trial's value of a setting. Ranks suit linear and logarithmic ranges alike.

    A trial without the setting takes the value of a random other trial. Marking it as absent would
    credit the setting with the effect of the choice that it is conditional on.
    """
    given = [trial.params[name] for trial in trials if name in trial.params]
    filled = [trial.params.get(name, given[rng.integers(len(given))]) for trial in trials]
    if not all(isinstance(value, int | float) for value in given):
        filled = list(map(str, filled))
    return np.unique(filled, return_inverse=True)[1].tolist()
