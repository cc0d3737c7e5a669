"""What a job says of itself: the config that repeats it, and the subset of the data that it had."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.config import ArmConfig, JobConfig, WorkspaceConfig
from orchestrator.passwords import hide_passwords
from orchestrator.plan import Planner, located
from trainers.data.benchmarks import PUBLIC

PLACEMENT = {"address", "parallel", "no_ray", "fresh", "dry_run", "shard"}
"""With the workspace's, the options that say where and when a job runs, and not what it is."""


def resolved_config(planner: Planner, **changes: Any) -> dict[str, Any]:
    """Every option that decides the result, with absolute paths and the chosen precision."""
    config = planner.config
    values = config.model_dump(mode="json", exclude={*PLACEMENT, *WorkspaceConfig.model_fields})
    values |= {"data": absolute_paths(config.data), "precision": planner.precision, **changes}
    return json.loads(json.dumps(values), object_hook=_without_passwords)


def placement(config: JobConfig) -> list[str]:
    """The options by which a command goes on where this one ran, but for the workspace's."""
    given = {"--address": config.address, "--parallel": config.parallel}
    options = [part for name, value in given.items() if value for part in (name, str(value))]
    return options + ["--no-ray"] * config.no_ray


def resolved_arms(arms: Mapping[str, ArmConfig]) -> dict[str, Any]:
    """A study's `methods` and `arms`. What an arm's file held is written out."""
    methods: list[str] = []
    listed: dict[str, Any] = {}
    for label, arm in arms.items():
        method, own = located(arm.method), arm.model_dump(mode="json", exclude_defaults=True)
        is_plain = len(own) == 1 and label == method.rpartition(":")[2].lower()
        methods.append(method if is_plain else label)
        listed |= {} if is_plain else {label: own | {"method": method}}
    return {"methods": methods, "arms": listed}


def absolute_paths(paths: Sequence[str]) -> list[str]:
    """A link keeps its name, which is its task's. The name of a hub's data set stays as it is."""
    found = {text: Path(os.path.expanduser(text)) for text in paths}  # noqa: PTH111
    return [str(path.absolute()) if path.exists() else text for text, path in found.items()]


def subset(planner: Planner, order: Sequence[str]) -> str:
    """How the tasks in `order` fall short of the whole benchmark or files. Empty if they do not."""
    data, dataset, words = planner.data, planner.dataset, []
    benchmark = PUBLIC.get(dataset.name) if data.benchmark else None
    if data.split_into and data.split_into != (benchmark and benchmark.split_into):
        whole = order[0].rpartition("-")[0] if dataset.task_count > 1 else ""
        words.append(f"{whole} cut into {data.split_into} tasks".lstrip())
    count = data.split_into or (benchmark and benchmark.split_into) or dataset.task_count
    if len(order) < count:
        words.append(f"{len(order)} of {count} tasks")
    if data.shots and data.shots != (benchmark and benchmark.shots):
        words.append(f"{data.shots} shot{'s' * (data.shots > 1)}")
    for split, limit in ("test", data.test_rows), ("dev", data.dev_rows):
        sizes = {len(getattr(dataset.tasks[name], split)) for name in order}
        if limit in sizes:
            words.append(f"{'at most ' * (len(sizes) > 1)}{limit} {split} rows each")
    return ", ".join(words)


def _without_passwords(values: dict[str, Any]) -> dict[str, Any]:
    def hidden(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(hidden, value))
        return hide_passwords(value) if isinstance(value, str) else value

    return {name: hidden(value) for name, value in values.items()}
