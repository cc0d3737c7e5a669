"""Builds the search space of some arms, and writes the winning arm as a config."""

from collections.abc import Mapping, Sequence
from typing import Any

import search_spaces
from orchestrator.pairing import Cell
from orchestrator.plan import Arm, Planner
from orchestrator.resolved import absolute_paths
from search_spaces.space import Candidate, Space


def plan_space(
    planner: Planner, arms: Sequence[Arm], search: Mapping[str, Any], cell: Cell
) -> Space | None:
    """Build the space, and validate every choice and both ends of every range.

    Returns None if there is nothing to search.
    """
    named = {arm.kind.name: arm for arm in arms}
    candidates = {
        name: Candidate(arm.kind.Settings, planner.spec(arm, *cell).settings, arm.fixed)
        for name, arm in named.items()
    }
    space = Space(search, candidates)
    edges = list(space.edges())
    for method, settings in edges:
        planner.spec(named[method].changed(settings), *cell)
    return space if edges or len(named) > 1 else None


def run_config(planner: Planner, arm: Arm, cell: Cell) -> str:
    """The YAML of a config with which `everlearn run` repeats the arm from any directory."""
    settings, data = planner.spec(arm, *cell).settings, planner.data
    paths = absolute_paths(data.paths)
    source: Mapping[str, Any] = {"data": paths} if paths else {"benchmark": data.benchmark}
    chosen = data.model_dump(mode="json", exclude_defaults=True, exclude={"benchmark", "paths"})
    chosen |= {name: settings[name] for name in arm.settings}
    chosen |= {"shots": arm.shots} if arm.shots else {}
    config = {"method": arm.method, **source, "preset": arm.preset, "set": chosen}
    config |= planner.config.model_dump(include={"precision", "protocol"}, exclude_defaults=True)
    if len(cell[0]) < len(planner.dataset.tasks):
        config["order"] = list(cell[0])
    return search_spaces.dump(config)
