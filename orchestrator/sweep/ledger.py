"""A sweep's Optuna study, from which it is continued after any kind of stop."""

import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna
from optuna.trial import FrozenTrial, TrialState

from orchestrator.jobs import Sweep, Trial
from search_spaces.space import Space
from trainers.hashing import derive_seed

RANDOM_TRIALS = 8
STATES: dict[Any, Any] = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


class Ledger:
    """Keeps `sweep`, which reports and running trials read, in step with the study."""

    def __init__(self, file: Path, space: Space, sweep: Sweep, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        file.parent.mkdir(parents=True, exist_ok=True)
        self.space, self.sweep, self.seed = space, sweep, seed
        self.storage = optuna.storages.RDBStorage(f"sqlite:///{quote(str(file))}")
        directions = list(sweep.objectives.values())
        self.study = optuna.create_study(
            storage=self.storage, study_name="sweep", directions=directions, load_if_exists=True
        )
        if not self.study.trials:
            for method in space.methods:
                self.study.enqueue_trial(space.defaults(method))
        sweep.trials = [_trial(t) for t in self.study.trials if t.state != TrialState.WAITING]
        self.interrupted = [trial.number for trial in sweep.trials if trial.state == "running"]
        self.started = time.monotonic() - self.study.user_attrs.get("seconds", 0)
        self._choose()

    @property
    def seconds(self) -> float:
        """Spent searching, by this command and by those that it continues."""
        return time.monotonic() - self.started

    def has_next(self, trials: int, minutes: float | None) -> bool:
        count = len(self.sweep.trials)
        in_time = not (minutes and count) or self.seconds < 60 * (minutes or 0)
        return bool(self.interrupted) or (count < trials and in_time)

    def ask(self) -> Trial:
        """An interrupted trial, under its own number, or else a new one."""
        number = self.interrupted.pop(0) if self.interrupted else len(self.sweep.trials)
        # A seed for each trial: a continued sweep draws what an undisturbed one would.
        seed = derive_seed(self.seed, str(number), "sampler") % 2**32
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        live = self._live(number) if number < len(self.sweep.trials) else self.study.ask()
        self.space.draw(live)
        trial = Trial(number=number, state="running", params=live.params)
        self.sweep.trials[number : number + 1] = [trial]
        return trial

    def tell(self, trial: Trial) -> None:
        self.sweep.trials[trial.number] = trial
        self.study.set_user_attr("seconds", self.seconds)
        if trial.state == "running":
            return
        live = self._live(trial.number)
        live.set_user_attr("outcome", trial.model_dump(include={"progress", "error"}))
        if trial.state == "pruned" and trial.progress:  # the sampler ranks it by how far it came
            live.report(*reversed(trial.progress[-1]))  # type: ignore[arg-type]
        self.study.tell(live, trial.values or None, STATES[trial.state])
        self._choose()

    def _live(self, number: int) -> optuna.Trial:
        study = self.storage.get_study_id_from_name(self.study.study_name)
        held = self.storage.get_trial_id_from_study_id_trial_number(study, number)
        return optuna.Trial(self.study, held)

    def _choose(self) -> None:
        """Among complete trials alone: the highest score of those that no other beats."""
        front = self.study.best_trials
        best = min(front, key=lambda trial: (-trial.values[0], trial.number), default=None)
        self.sweep.best = best.number if best else None
        self.sweep.pareto = [trial.number for trial in front if len(trial.values) > 1]


def _trial(frozen: FrozenTrial) -> Trial:
    state = next(name for name, value in STATES.items() if value == frozen.state)
    values = frozen.values if state == "complete" else []
    outcome = frozen.user_attrs.get("outcome", {}) if state != "running" else {}
    return Trial(number=frozen.number, state=state, params=frozen.params, values=values, **outcome)
