"""The Optuna study of a search, from which the search continues after any interruption."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from orchestrator.databases import prepare_optuna, sqlite_uri
from orchestrator.jobs import Sweep, Trial
from search_spaces.space import Space
from trainers.hashing import derive_seed

NAME = "sweep"
RANDOM_TRIALS = 8
STATES: dict[Any, Any] = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


class OptunaStudy:
    """Proposes trials and records their results, in Optuna's database and in `sweep`.

    Reports and running trials read `sweep`, and never open the database.
    """

    def __init__(
        self, file: Path, space: Space, sweep: Sweep, seed: int, stored: Sequence[Trial] = ()
    ) -> None:
        """Open the study in `file`.

        `stored` is the job's copy of the trials. It restores the study if the file was lost.
        """
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        prepare_optuna(file, optuna.storages.RDBStorage)
        self.space, self.sweep, self.seed = space, sweep, seed
        self.storage = optuna.storages.RDBStorage(sqlite_uri(file))
        self._open()
        self.started = time.monotonic() - self.study.user_attrs.get("seconds", 0)
        known = max(self._trials(), stored, key=len)
        if not known or known is stored or any(trial.outage for trial in known):
            self._rebuild(known)
        sweep.trials = self._trials()
        self.interrupted = [trial.number for trial in sweep.trials if trial.state == "running"]
        self.choose()

    @property
    def seconds(self) -> float:
        """The time spent searching, by this command and by those that it continues."""
        return time.monotonic() - self.started

    def has_next(self, trials: int, minutes: float | None) -> bool:
        """Whether a trial is left to run, given a budget of `trials` and `minutes`."""
        count = len(self.sweep.trials)
        in_time = not minutes or count == 0 or self.seconds < 60 * minutes
        return bool(self.interrupted) or (count < trials and in_time)

    def ask(self) -> Trial:
        """Return an interrupted trial, under its old number, or else a new trial."""
        number = self.interrupted.pop(0) if self.interrupted else len(self.sweep.trials)
        # Seed the sampler for each trial, so that a continued sweep draws the same settings as an
        # uninterrupted one.
        seed = derive_seed(self.seed, str(number), "sampler") % 2**32
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        is_new = number >= len(self.sweep.trials)
        optuna_trial = self.study.ask() if is_new else self._optuna_trial(number)
        self.space.draw(optuna_trial)
        trial = Trial(number=number, state="running", params=optuna_trial.params)
        self.sweep.trials[number : number + 1] = [trial]
        return trial

    def tell(self, trial: Trial) -> None:
        """Record a trial's progress or its result."""
        self.sweep.trials[trial.number] = trial
        self.study.set_user_attr("seconds", self.seconds)
        if trial.state != "running":
            self._finish(trial)
            self.choose()

    def _open(self) -> None:
        directions = list(self.sweep.objectives.values())
        self.study = optuna.create_study(
            storage=self.storage, study_name=NAME, directions=directions, load_if_exists=True
        )

    def _trials(self) -> list[Trial]:
        return [_trial(each) for each in self.study.trials if each.state != TrialState.WAITING]

    def _rebuild(self, trials: Sequence[Trial]) -> None:
        """Recreate the study from these trials, with those that failed in an outage running again.

        Optuna does not let a finished trial change, so the old study is deleted. The first trials
        of a new study are each method's defaults.
        """
        optuna.delete_study(study_name=NAME, storage=self.storage)
        self._open()
        self.study.set_user_attr("seconds", self.seconds)
        for trial in trials:
            self.study.enqueue_trial(trial.params)
            self.space.draw(self.study.ask())
            if trial.state != "running" and not trial.outage:
                self._finish(trial)
        for method in list(self.space.methods)[len(trials) :]:
            self.study.enqueue_trial(self.space.defaults(method))

    def _finish(self, trial: Trial) -> None:
        optuna_trial = self._optuna_trial(trial.number)
        outcome = trial.model_dump(include={"progress", "error", "outage"})
        optuna_trial.set_user_attr("outcome", outcome)
        if trial.state == "pruned" and trial.progress:  # TPE ranks a pruned trial by its last step.
            step, value = trial.progress[-1]
            optuna_trial.report(value, step)
        self.study.tell(optuna_trial, trial.values or None, STATES[trial.state])

    def _optuna_trial(self, number: int) -> optuna.Trial:
        study = self.storage.get_study_id_from_name(NAME)
        trial_id = self.storage.get_trial_id_from_study_id_trial_number(study, number)
        return optuna.Trial(self.study, trial_id)

    def choose(self) -> None:
        """Set the sweep's best trial and its Pareto front, from the complete trials."""
        front = self.study.best_trials
        best = min(front, key=lambda trial: (-trial.values[0], trial.number), default=None)
        self.sweep.best = best.number if best else None
        self.sweep.pareto = [trial.number for trial in front if len(trial.values) > 1]


def _trial(frozen: FrozenTrial) -> Trial:
    state = next(name for name, value in STATES.items() if value == frozen.state)
    values = frozen.values if state == "complete" else []
    outcome = frozen.user_attrs.get("outcome", {}) if state != "running" else {}
    return Trial(number=frozen.number, state=state, params=frozen.params, values=values, **outcome)
