"""The command's side of a search: it starts trials, and records and logs their results."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from optuna.trial import FixedTrial

from orchestrator.config import SweepConfig
from orchestrator.display import say, settings_text
from orchestrator.jobs import Sweep, Trial, read_jobs
from orchestrator.launch.channel import Status, Stream, read_record
from orchestrator.launch.launcher import is_finished
from orchestrator.pairing import Cell, orders_of
from orchestrator.plan import Arm
from orchestrator.privacy import trial_without_text
from orchestrator.session import Session
from orchestrator.sweep.discard import discard
from orchestrator.sweep.optuna_study import OptunaStudy
from orchestrator.sweep.trial import TrialPlan, run_trial
from orchestrator.tracking.jobs import log_trial
from orchestrator.tracking.runs import RunSpec
from search_spaces.space import Space
from trainers.errors import InputError
from trainers.stream.record import stream_folder
from trainers.stream.spec import StreamSpec


class Search:
    """Runs the trials of a sweep or, with a `label`, those that tune one arm of a study."""

    def __init__(
        self,
        session: Session,
        config: SweepConfig,
        space: Space,
        arms: Sequence[Arm],
        cells: Sequence[Cell],
        root: RunSpec,
        label: str | None = None,
    ) -> None:
        self.session, self.config, self.cells = session, config, cells
        self.root, self.label, self.arms = root, label, {arm.kind.name: arm for arm in arms}
        job, found = session.job, session.job.search(label)
        assert found
        self.sweep = found
        self.folder = session.workspace.local / "sweeps" / job.search_key(label)
        before = (session.earlier and session.earlier.search(label)) or Sweep()
        file = Path(self.folder.path("optuna.db"))
        self.optuna_study = OptunaStudy(file, space, self.sweep, config.seed, before.trials)
        if before.exported:  # An earlier command has already chosen a winner.
            for name in "best", "final", "defaults_won", "exported":
                setattr(self.sweep, name, getattr(before, name))
        self.with_weights = {before.exported} if before.exported else set()
        """The keys of streams that may still have weights, which are deleted once they lose."""
        self.needed_by_others = {
            key
            for other in read_jobs(session.store)
            for sweep in other.searches.values()
            if other.key != job.key or sweep is not other.search(label)
            for key in sweep.needed_streams()
        }

    def run(self) -> None:
        """Run trials until the budget is spent. Call `final.choose` afterwards."""
        session = self.session
        for trial in self.sweep.trials:
            if trial.state != "running":
                self._log_earlier_trial(trial)
        session.job.write(session.store)
        if self.optuna_study.has_next(self.config.trials, self.config.minutes):
            self._forget_winner()
            done = sum(trial.state != "running" for trial in self.sweep.trials)
            session.start((self.config.trials - done) * len(self.cells))
            for cell in self.cells:
                # Load the data for this seed.
                session.planner.spec(next(iter(self.arms.values())), *cell)
            session.send_tasks()
            self.at_once, self.max_streams = share_slots(
                session.slots, self.config.trials, len(self.cells)
            )
            if session.channel.on_ray:
                from orchestrator.sweep.tune import tune_trials

                tune_trials(self, self.at_once)
            while plan := self.next_plan():
                run_trial(plan, self.report, self.tick)
        self.tick()
        self._discard_losers()

    def keep(self, exported: Stream) -> StreamSpec:
        """Keep the weights of the winner's stream and of the Pareto front, and delete the others.

        A stream whose weights an earlier sweep deleted is trained again.
        """
        # A study's winner can change when a failed final is repeated. A sweep checks this itself.
        if self.label is not None and self.sweep.exported != exported.spec.key:
            self._forget_test_streams()
        self.sweep.exported = exported.spec.key
        self.session.job.write(self.session.store)
        self._discard_losers()
        front = [s for number in self.sweep.pareto for s in self.follow(self.sweep.trials[number])]
        streams = {s.id: replace(s, needs_weights=True) for s in (exported, *front)}.values()
        if lost := [stream for stream in streams if not is_finished(stream, self.session.channel)]:
            self.session.run(lost, "Training the best trial again, for its weights")
        return exported.spec

    def write_config(self, text: str) -> str:
        """Write `best.yaml`, and return its path."""
        self.folder.write("best.yaml", text.encode())
        return self.folder.path("best.yaml")

    def arm(self, trial: Trial) -> Arm:
        """The method and the settings that the trial drew."""
        method, settings = self.optuna_study.space.draw(FixedTrial(trial.params))
        return self.arms[method].changed(settings)

    def next_plan(self) -> TrialPlan | None:
        """Draw the next trial, or return None once the budget is spent.

        A draw of incompatible settings is recorded as a failed trial, and another is drawn.
        """
        config, session = self.config, self.session
        while self.optuna_study.has_next(config.trials, config.minutes):
            trial = self.optuna_study.ask()
            try:
                streams = self.follow(trial)
            except InputError as error:
                self.report(trial.model_copy(update={"state": "failed", "error": str(error)}))
                continue
            self.report(trial)
            # The pruner compares means. A trial with a low mean may still have the best worst
            # order, or be on a Pareto front.
            prune = not config.no_prune and config.objective == "mean"
            prune_against = (session.job.key, self.label) if prune else None
            return TrialPlan(
                trial, streams, session.channel, self.max_streams, config.objective, prune_against
            )
        return None

    def report(self, trial: Trial) -> None:
        """Store and log a trial's progress or its result."""
        self.optuna_study.tell(trial)
        self.session.job.write(self.session.store)
        self._log(trial)
        if trial.state != "running":
            say(f"{self.label or ''} {describe(trial)}".lstrip())
            self.with_weights.update(trial.streams)
            self._discard_losers()

    def tick(self) -> None:
        done = sum(trial.state != "running" for trial in self.sweep.trials)
        total = max(self.config.trials, len(self.sweep.trials))
        self.session.display.headline(self.root.name, done, total, "trials")
        self.session.tick()

    def logged(self, trial: Trial) -> Trial:
        """The trial as it is logged to MLflow, without any text from the user's own data."""
        return trial if self.session.job.built_in else trial_without_text(trial)

    def entry(self, name: str, kind: str, params: Mapping[str, Any] = {}) -> RunSpec:
        """Describe an MLflow run that is nested under the search's run."""
        name = name if self.label is None else f"{self.label} {name}"
        return RunSpec(name, name, kind, self.root, params)

    def follow(self, trial: Trial) -> list[Stream]:
        """Register the trial's streams with the session, and note their keys in the trial."""
        streams = self.follow_grid(self.arm(trial), self.cells, self._entry(trial))
        trial.streams = [stream.spec.key for stream in streams]
        return streams

    def follow_grid(self, arm: Arm, cells: Sequence[Cell], parent: RunSpec) -> list[Stream]:
        """Register an arm's dev streams with the session, under the MLflow run `parent`."""
        grid = self.session.planner.grid(arm, cells, test=False, known=orders_of(self.cells))
        return [self.session.follow(s, f"{parent.name} {at}", parent) for at, s in grid.items()]

    def _forget_winner(self) -> None:
        """Clear the final and the confirmation, because new trials may change the winner."""
        self.sweep.final, self.sweep.defaults_won, self.sweep.exported = [], False, None
        self.optuna_study.choose()
        self._forget_test_streams()

    def _forget_test_streams(self) -> None:
        """Take an earlier winner's test streams out of the job, so that no arm mixes settings."""
        for label in list(self.session.job.arms) if self.label is None else [self.label]:
            self.session.job.arms.pop(label, None)

    def _entry(self, trial: Trial) -> RunSpec:
        return self.entry(f"trial {trial.number}", "trial", trial.params)

    def _log(self, trial: Trial) -> None:
        entry = self._entry(trial)
        action = partial(log_trial, entry=entry, trial=self.logged(trial), sweep=self.sweep)
        self.session.tracker.put(entry.name, action)

    def _log_earlier_trial(self, trial: Trial) -> None:
        """Log a trial of an earlier command, which may have been interrupted before it did so."""
        self._log(trial)
        with suppress(InputError):
            for stream in self.follow(trial):
                if stream_folder(self.session.store, stream.spec.key).exists("error.txt"):
                    self.session.log(stream, Status(end="failed", error=trial.error))
                elif read_record(self.session.store, stream.spec):
                    self.session.log(stream, Status(end="stopped"))
        self.with_weights.update(trial.streams)

    def _discard_losers(self) -> None:
        """Delete the checkpoints of trials that have lost. Their records stay."""
        needed = self.needed_by_others | self.sweep.needed_streams()
        discard(self.session.store, self.with_weights - needed, needed)
        self.with_weights &= needed


def share_slots(slots: int, trials: int, streams: int) -> tuple[int, int]:
    """Divide the slots, and return how many trials run at once and how many streams in each.

    Slots go to more trials first, because pruning saves only the streams that have not started. The
    number of trials is capped, so that Optuna sees some results before it proposes the rest.
    """
    wanted = min(slots, trials, max(4, trials // 4, math.ceil(slots / streams)))
    max_streams = min(streams, slots // wanted)
    return min(trials, slots // max_streams), max_streams


def describe(trial: Trial) -> str:
    """One line for the terminal, with the trial's state, result and settings."""
    result = trial.error or ", ".join(f"{value:,.2f}" for value in trial.values)
    if trial.state == "pruned" and trial.progress:
        result = f"after {trial.progress[-1][0]} tasks"
    return f"trial {trial.number} {trial.state}: {result} ({settings_text(trial.params)})"
