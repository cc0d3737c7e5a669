"""Runs trials on Ray Tune. The Optuna study holds all state, and Tune's own is never restored."""

import logging
import tempfile
import time
from typing import Any, Protocol

from ray import tune

from orchestrator.jobs import Trial
from orchestrator.launch.launcher import TICK_SECONDS
from orchestrator.launch.pool import MAX_DEATHS
from orchestrator.launch.resources import ON_HEAD
from orchestrator.outages import as_outage
from orchestrator.sweep.trial import TrialPlan, run_trial
from orchestrator.workspace import set_defaults
from trainers.errors import InputError, OutageError

TUNE_DEFAULTS = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's handler makes Ctrl-C look like a finished sweep.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class Source(Protocol):
    """What Ray Tune needs of a `Search`."""

    def next_plan(self) -> TrialPlan | None: ...
    def report(self, trial: Trial) -> None: ...
    def tick(self) -> None: ...


def tune_trials(source: Source, at_once: int) -> None:
    """Run the source's trials, `at_once` at a time.

    A trial only waits for its streams, so it holds no CPU and runs on the head node.
    """
    set_defaults(TUNE_DEFAULTS)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    searcher = _Searcher(source)
    with tempfile.TemporaryDirectory() as folder:
        tune.Tuner(
            tune.with_resources(_trainable, tune.PlacementGroupFactory([ON_HEAD])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                max_concurrent_trials=at_once,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="everlearn",
                storage_path=folder,
                failure_config=tune.FailureConfig(max_failures=MAX_DEATHS),
                callbacks=[_Ticker(searcher)],
                verbose=0,
            ),
        ).fit()


def _trainable(config: dict[str, Any]) -> None:
    plan = config["plan"]
    try:
        plan.channel.check("at the head of the cluster")
        run_trial(plan, lambda trial: tune.report({"trial": trial.model_dump_json()}))
    except InputError as error:  # Every other trial would fail in the same way.
        tune.report({"fatal": str(error)})
    except OSError as error:
        if not (outage := as_outage(error)):
            raise
        tune.report({"outage": str(outage)})


class _Searcher(tune.search.Searcher):
    """Lets Ray Tune take trials from a `Source`, and passes their results back."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source
        self.running: dict[str, Trial] = {}
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> dict[str, Any] | str:
        if (plan := self.source.next_plan()) is None:
            return self.FINISHED
        self.running[trial_id] = plan.trial
        return {"plan": plan}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        try:  # Tune would blame an error here on the trial, so `_Ticker` raises it later.
            if "fatal" in result:
                raise InputError(result["fatal"])
            if "outage" in result:
                raise OutageError(result["outage"])
            if self.running[trial_id].state == "running":
                self.running[trial_id] = Trial.model_validate_json(result["trial"])
                self.source.report(self.running[trial_id])
        except Exception as error:
            self.error = error

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        trial = self.running.pop(trial_id)
        if trial.state == "running" and not self.error:
            failure = {"state": "failed", "error": "The trial's own process kept failing."}
            self.source.report(trial.model_copy(update=failure))

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Ticker(tune.Callback):
    """Updates the display and MLflow from Tune's event loop, and raises the searcher's errors."""

    def __init__(self, searcher: _Searcher) -> None:
        self.searcher, self.due = searcher, 0.0

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self.searcher.error:
            raise self.searcher.error
        if time.monotonic() > self.due:
            self.searcher.source.tick()
            self.due = time.monotonic() + TICK_SECONDS
