"""The final of a search: its best trials and the defaults are compared on new dev streams."""

from collections.abc import Sequence
from functools import partial

from orchestrator.grids import interleaved
from orchestrator.jobs import Finalist, Trial
from orchestrator.launch.channel import Stream, read_record
from orchestrator.pairing import Cell
from orchestrator.plan import Arm
from orchestrator.sweep import objective, race
from orchestrator.sweep.search import Search
from orchestrator.tracking.jobs import log_finalist
from trainers.errors import OutageError
from trainers.stream.spec import StreamSpec

DEFAULTS_WON = "No trial beat the defaults on fresh dev streams, so the defaults win."


def choose(search: Search, cells: Sequence[Cell]) -> tuple[Arm, StreamSpec]:
    """Run the final, and return the winning arm and a dev stream of it whose weights are kept.

    The search must have a complete trial. Without `cells`, or with no trial that differs from the
    defaults, the best trial wins without a final.
    """
    sweep, planner = search.sweep, search.session.planner
    trials = [t for t in sweep.completed() if t.number in sweep.pareto or not sweep.pareto]
    defaults = search.arms[search.arm(trials[0]).kind.name]
    distinct: dict[str, Trial] = {}
    # Trials with equal settings have the same streams, and count as one.
    for trial in sorted(sweep.trials, key=lambda t: t not in trials):
        if trial.streams:
            distinct.setdefault(trial.streams[0], trial)
    as_trial = distinct.get(planner.spec(defaults, *search.cells[0], test=False).key)
    rivals = [t for t in trials if t in distinct.values() and t is not as_trial][: race.FINALISTS]
    if not (cells and rivals):
        sweep.best, sweep.final = trials[0].number, []
        sweep.defaults_won = trials[0] is as_trial
        return search.arm(trials[0]), search.keep(search.follow(trials[0])[0])

    arms = {trial.number: search.arm(trial) for trial in rivals}
    numbers = [*arms, as_trial.number if as_trial else None]
    names = [*(f"trial {number}" for number in arms), "the defaults"]
    entries = [search.entry(f"final of {name}", "final") for name in names]
    groups = [
        search.follow_grid(arm, cells, entry)
        for arm, entry in zip([*arms.values(), defaults], entries, strict=True)
    ]
    turns = interleaved(groups)
    title = f"The final of {search.root.name}"
    ends = search.session.run(turns, title, may_fail=True)
    # A finalist that fails by its own settings loses. An outage says nothing of the settings.
    if causes := [end.error for end in ends.values() if end.outage]:
        raise OutageError(f"{title} has no winner yet. Repeat the command. {causes[0]}")
    sweep.final = [_finalist(search, *pair) for pair in zip(numbers, groups, strict=True)]
    for entry, finalist in zip(entries, sweep.final, strict=True):
        action = partial(log_finalist, entry=entry, finalist=finalist, sweep=sweep)
        search.session.tracker.put(entry.id, action)

    *others, last = sweep.final
    best = race.winner(
        {trial.number: trial.values[0] for trial in rivals},
        {n: each.value for n, each in zip(arms, others, strict=True) if each.value is not None},
        last.value,
        len(cells) / (len(cells) + len(search.cells)),
    )
    sweep.defaults_won, sweep.best = best is None, last.trial if best is None else best
    search.with_weights.update(stream.spec.key for stream in turns)
    if best is None:
        return defaults, search.keep(groups[-1][0])
    return arms[best], search.keep(groups[numbers.index(best)][0])


def _finalist(search: Search, trial: int | None, streams: Sequence[Stream]) -> Finalist:
    records = [read_record(search.session.store, stream.spec) for stream in streams]
    finished = [record for record in records if record and record.finished]
    whole = len(finished) == len(streams)
    value = objective.values(search.config.objective, finished)[0] if whole else None
    return Finalist(trial=trial, value=value, streams=[stream.spec.key for stream in streams])
