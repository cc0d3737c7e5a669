"""`study --tune`: every method searches its own space, with the same budget and dev streams."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import search_spaces
from orchestrator.config import ArmConfig, StudyConfig, SweepConfig
from orchestrator.jobs import Sweep
from orchestrator.pairing import Cell, held_out
from orchestrator.plan import Arm, Planner
from orchestrator.session import Session
from orchestrator.sweep.final import choose
from orchestrator.sweep.planning import plan_space, run_config
from orchestrator.sweep.search import Search
from orchestrator.tracking.jobs import log_tuning
from orchestrator.tracking.runs import RunSpec
from search_spaces.space import Space

FIRST_SEED = 1000
"""The first seed of the searches. It is far above those that an extended study would use."""


def plan_spaces(
    planner: Planner, wanted: Mapping[str, ArmConfig], arms: Mapping[str, Arm], cell: Cell
) -> dict[str, Space]:
    """The search space of each arm that has something to search."""
    searches = {label: _search_of(wanted[label], arm) for label, arm in arms.items()}
    spaces = {k: plan_space(planner, [arms[k]], s, cell) for k, s in searches.items() if s}
    return {label: space for label, space in spaces.items() if space}


def _search_of(config: ArmConfig, arm: Arm) -> Mapping[str, Any]:
    """The first that exists of the arm's `search`, the method's own space and the built-in one."""
    for given in config.search, arm.kind.search_space:
        if given is not None:
            return given
    file = search_spaces.built_in("space").get(arm.kind.name)
    built_in = search_spaces.load(str(file), "space") if file else {}
    return built_in["search"] if built_in.get("method") == arm.kind.name else {}


def tune(
    session: Session,
    config: StudyConfig,
    arms: Mapping[str, Arm],
    spaces: Mapping[str, Space],
    tested: Sequence[Cell],
) -> dict[str, Arm]:
    """Tune each arm, and return the arms with their chosen settings.

    An arm with no complete trial keeps its settings, and is reported as a problem.
    """
    job, tuned = session.job, dict(arms)
    job.raced = job.raced or held_out(tested, config.tune_streams, 1, FIRST_SEED)
    job.final = job.final or held_out([*tested, *job.raced], config.final_streams, 1)
    rules = SweepConfig.parse({"trials": config.tune})
    for label, space in spaces.items():
        found = job.tuning[label] = Sweep()
        root = RunSpec(f"tuning of {label}", f"tuning of {label}", "sweep", session.root)
        search = Search(session, rules, space, [arms[label]], job.raced, root, label)
        search.run()
        if found.completed():
            tuned[label], _ = choose(search, job.final)
            search.write_config(run_config(session.planner, tuned[label], tested[0]))
        else:
            cause = found.trials[-1].error
            session.problems.append(f"No trial of {label} finished. The last: {cause}")
        session.tracker.put(root.id, partial(log_tuning, entry=root, sweep=found))
    return tuned
