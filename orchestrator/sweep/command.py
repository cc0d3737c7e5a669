"""The `sweep` command, which has three rounds.

In the race, trials run on the same dev streams, and those that fall behind are pruned. In the
final, the best trials and the defaults run on new dev streams. In the confirmation, the winner and
the defaults are scored on test.
"""

import json
from functools import partial
from typing import Any

from orchestrator.config import ArmConfig, SweepConfig, split_commas
from orchestrator.dry_run import dry_run
from orchestrator.grids import add_run_ids, analyse, run_grids
from orchestrator.jobs import Job, Sweep
from orchestrator.launch.channel import Stream
from orchestrator.pairing import Cell, crossed, held_out, independent, orders_of
from orchestrator.plan import Arm, Planner, count_of
from orchestrator.resolved import resolved_config, subset
from orchestrator.session import Outcome, open_session
from orchestrator.statistics.power import warn_if_too_small
from orchestrator.sweep.final import DEFAULTS_WON, choose
from orchestrator.sweep.objective import DIRECTIONS
from orchestrator.sweep.planning import plan_space, run_config
from orchestrator.sweep.race import FINALISTS
from orchestrator.sweep.search import Search
from orchestrator.tracking.jobs import log_summary
from orchestrator.tracking.runs import RunSpec
from orchestrator.tracking.streams import locate
from search_spaces.space import Space
from trainers.errors import InputError

REUSED_ORDERS = "There are too few orders, so the confirmation reuses some. Its seeds are all new."
TESTED_BEFORE = "An earlier best trial of this sweep has been scored on test too."


def sweep(config: SweepConfig) -> Outcome:
    """Run or continue the sweep, and write the winner's settings to `best.yaml`."""
    planner = Planner(config, _wanted(config))
    raced = race_cells(planner, config)
    final = held_out(raced, config.final_streams, 1)
    tested = held_out(raced + final, config.confirm_orders, config.confirm_seeds)
    arms, space = plan_sweep(planner, config, raced[0])
    plain = [planner.spec(arm, *raced[0]).key for arm in arms]
    rules = config.model_dump(include={"search", "objective", "no_prune", "seed"})
    key = planner.job_key("sweep", plain, [sorted(arm.fixed) for arm in arms], raced, final, rules)
    methods, benchmark = ", ".join(arm.kind.name for arm in arms), planner.dataset.name
    name = config.name or f"sweep of {config.source or methods} on {planner.title}"
    planner.print_data_notes()
    notes = warn_if_too_small({"best": False, "defaults": False}, tested) if tested else []
    if config.dry_run:
        total = config.trials * len(raced) + (FINALISTS + 1) * len(final) + 2 * len(tested)
        specs = {f"each trial, {at}": s for at, s in planner.grid(arms[0], raced, False).items()}
        return dry_run(planner, specs, False, notes, trials=config.trials, total_streams=total)

    found = Sweep(objectives=DIRECTIONS[config.objective])
    job = Job(key=key, kind="sweep", name=name, benchmark=benchmark, sweep=found)
    job.subset = subset(planner, raced[0][0])
    job.config = resolved_config(planner, method=[arm.method for arm in arms])
    params = {"benchmark": benchmark, "arms": methods, "objective": config.objective}
    root = RunSpec(key, name, "sweep", params=params | {"protocol": config.protocol})
    files, tags, streams, analysis, winner = {}, {}, {}, None, None
    with open_session(planner, job, root) as session:
        search = Search(session, config, space, arms, raced, root)
        search.run()
        if found.completed():
            best, exported = choose(search, final)
            files["best.yaml"] = run_config(planner, best, raced[0])
            winner = found.describe_best() | {"config": search.write_config(files["best.yaml"])}
            if streams := _confirm(search, best, tested, raced + final):
                analysis, exported = analyse(session, streams), streams["best"][0].spec
                session.log_model(streams["best"][0])
            tags = {"best_trial": found.best, **locate(session.store, exported)}
        else:
            cause = found.trials[-1].error
            session.problems.append(f"No trial finished, so none is the best. The last: {cause}")
        job.note(DEFAULTS_WON, found.defaults_won)
        logged = [search.logged(trial).describe() for trial in found.trials]
        files["trials.json"] = json.dumps(logged, indent=1)
        job.write(session.store)
        summary = partial(log_summary, entry=root, files=files, tags=tags)
        session.tracker.put("the sweep", partial(summary, failed=bool(session.problems)))
    if analysis:
        add_run_ids(session, analysis, streams)
    document: dict[str, Any] = {"run_id": job.run_id, **found.describe(), "best": winner}
    return Outcome(document | {"confirmation": analysis, "notes": job.notes}, session.problems)


def race_cells(planner: Planner, config: SweepConfig) -> list[Cell]:
    """The (order, seed) pairs on which every trial runs.

    If `--seeds` is a count, each stream gets a different seed. If it is a list, every order runs
    with every seed.
    """
    orders, seeds = planner.orders(config.orders), planner.seeds(config.seeds)
    if count_of("seeds", config.seeds) is None:
        return crossed(orders, seeds)
    streams = (count_of("orders", config.orders) or len(orders)) * len(seeds)
    return independent(orders, streams, config.seed)


def plan_sweep(planner: Planner, config: SweepConfig, cell: Cell) -> tuple[list[Arm], Space]:
    """Return the methods with their fixed settings, and the validated search space."""
    arms = list({arm.kind.name: arm for arm in planner.arms(_wanted(config))}.values())
    if not arms:
        raise InputError("Name the method to tune.")
    if config.objective == "forgetting" and len(cell[0]) < 2:
        raise InputError("Forgetting needs two or more tasks.")
    if not (space := plan_space(planner, arms, config.search, cell)):
        raise InputError("There is nothing to search: every setting of the space is fixed.")
    return arms, space


def _wanted(config: SweepConfig) -> list[ArmConfig]:
    return [ArmConfig(method=method) for method in split_commas(config.method)]


def _confirm(
    search: Search, best: Arm, cells: list[Cell], used: list[Cell]
) -> dict[str, list[Stream]]:
    """Run the winner and its method's defaults on test, and return the streams of both arms."""
    planner, job = search.session.planner, search.session.job
    identity = planner.spec(best, *used[0]).key
    job.note(TESTED_BEFORE, bool(set(job.tested) - {identity}))
    if job.tested[-1:] != [identity]:
        job.arms = {}
    if not cells:
        return {}
    job.tested = [*(other for other in job.tested if other != identity), identity]
    job.note(REUSED_ORDERS, not set(orders_of(cells)).isdisjoint(orders_of(used)))
    arms = {"best": best, "defaults": search.arms[best.kind.name]}
    grids = {label: planner.grid(arm, cells) for label, arm in arms.items()}
    return run_grids(search.session, grids, "Confirming on test")
