"""Runs one trial: one setting on several streams, pruned if it falls behind the best trial."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.config import Objective
from orchestrator.jobs import Job, Trial, stored_record
from orchestrator.launch.channel import Channel, Stop, Stream, read_record
from orchestrator.launch.launcher import EndStatuses, launch
from orchestrator.sweep import objective, race
from trainers.stream.record import Record


@dataclass(frozen=True)
class TrialPlan:
    """All that a process needs in order to run a trial."""

    trial: Trial
    streams: list[Stream]
    channel: Channel
    max_streams: int
    objective: Objective
    prune_against: tuple[str, str | None] | None
    """The search whose best trial this one is compared with, as (job key, arm label).

    None turns pruning off.
    """


def run_trial(
    plan: TrialPlan, report: Callable[[Trial], None], tick: Callable[[], None] = lambda: None
) -> None:
    """Run the trial's streams. `report` is called after each new score, and with the final state.

    The trial prunes itself, because only it can stop its streams and wait for them to end.
    """
    trial, store = plan.trial.model_copy(), plan.channel.store
    finished: list[Record] = []
    current: list[Record] = []
    leader_records: dict[str, Record] = {}

    def read_progress() -> bool:
        """Read the records up to the first unfinished stream.

        Returns True if there is a new score.
        """
        current.clear()
        for stream in plan.streams[len(finished) :]:
            record = read_record(store, stream.spec)
            if not (record and record.finished):
                current.extend([record] if record else [])
                break
            finished.append(record)
        records, before = finished + current, len(trial.progress)
        if sum(len(record.stages) for record in records) > before:
            trial.progress = objective.progress(plan.objective, records)
        return len(trial.progress) > before

    def is_beaten(job_key: str, label: str | None) -> bool:
        if not race.can_be_judged(trial.progress[-1][0], len(plan.streams[0].spec.order)):
            return False
        sweep = (job := Job.read(store, job_key)) and job.search(label)
        if not (sweep and (leader := race.leader(trial, sweep.trials))):
            return False
        own, theirs = finished + current, []
        for key in leader.streams[: len(own)]:
            if not (record := leader_records.get(key) or stored_record(store, key)):
                break
            theirs.append(leader_records.setdefault(key, record) if record.finished else record)
        return race.is_beaten(*race.paired_scores(own, theirs))

    def check_progress(ends: EndStatuses) -> None:
        """Raise `Stop` if a stream has failed, or if the trial is to be pruned."""
        tick()
        if any(end.end == "failed" for end in ends.values()):
            raise Stop
        if read_progress() and len(finished) < len(plan.streams):
            report(trial.model_copy())
            if plan.prune_against and is_beaten(*plan.prune_against):
                raise Stop

    ends = launch(plan.streams, plan.channel, plan.max_streams, check_progress)
    read_progress()
    if failed := next((end for end in ends.values() if end.end == "failed"), None):
        trial.state, trial.error = "failed", failed.error
        trial.outage = failed.outage or failed.bad_input
    elif len(finished) < len(plan.streams):
        trial.state = "pruned"
    elif None in (values := objective.values(plan.objective, finished)):
        trial.state, trial.error = "failed", "Its objective is undefined."
    else:
        trial.state, trial.values = "complete", [value or 0.0 for value in values]
    report(trial)
