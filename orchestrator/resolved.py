"""Describes a job for storage: the config that repeats it, and which part of the data it used."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.config import ArmConfig, JobConfig, WorkspaceConfig, default_label
from orchestrator.passwords import hide_passwords
from orchestrator.plan import Planner, with_absolute_path
from trainers.data.benchmarks import PUBLIC

PLACEMENT = {"address", "parallel", "no_ray", "fresh", "dry_run", "shard"}
"""The options that affect where and when a job runs, but not its results."""


def resolved_config(planner: Planner, **changes: Any) -> dict[str, Any]:
    """Every option that decides the result, with absolute paths and the chosen precision."""
    config = planner.config
    values = config.model_dump(mode="json", exclude={*PLACEMENT, *WorkspaceConfig.model_fields})
    values |= {"data": absolute_paths(config.data), "precision": planner.precision, **changes}
    return json.loads(json.dumps(values), object_hook=_hide_passwords_in)


def placement(config: JobConfig) -> list[str]:
    """The command-line options that make a resumed job run where this one ran."""
    given = {"--address": config.address, "--parallel": config.parallel}
    options = [part for name, value in given.items() if value for part in (name, str(value))]
    return [*options, "--no-ray"] if config.no_ray else options


def resolved_arms(arms: Mapping[str, ArmConfig]) -> dict[str, Any]:
    """The `methods` and `arms` of a study's resolved config.

    An arm that came from a file is written out in full.
    """
    methods: list[str] = []
    listed: dict[str, Any] = {}
    for label, arm in arms.items():
        method = with_absolute_path(arm.method)
        own = arm.model_dump(mode="json", exclude_defaults=True)
        is_plain = len(own) == 1 and label == default_label(method)
        methods.append(method if is_plain else label)
        listed |= {} if is_plain else {label: own | {"method": method}}
    return {"methods": methods, "arms": listed}


def absolute_paths(paths: Sequence[str]) -> list[str]:
    """Make local paths absolute, and leave the names of Hugging Face data sets unchanged.

    Symbolic links are not resolved, because a file's name is the name of its task.
    """
    found = {text: Path(os.path.expanduser(text)) for text in paths}  # noqa: PTH111
    return [str(path.absolute()) if path.exists() else text for text, path in found.items()]


def subset(planner: Planner, order: Sequence[str]) -> str:
    """Describe which part of the data the job uses, such as "4 of 9 tasks, 5 shots".

    The result is empty if the job uses the whole benchmark, or all of the user's files.
    """
    data, dataset, words = planner.data, planner.dataset, []
    benchmark = PUBLIC.get(dataset.name) if data.benchmark else None
    if data.split_into and data.split_into != (benchmark and benchmark.split_into):
        whole = order[0].rpartition("-")[0] if dataset.task_count > 1 else ""
        words.append(f"{whole} cut into {data.split_into} tasks".lstrip())
    count = data.split_into or (benchmark and benchmark.split_into) or dataset.task_count
    if len(order) < count:
        words.append(f"{len(order)} of {count} tasks")
    if data.shots and data.shots != (benchmark and benchmark.shots):
        words.append("1 shot" if data.shots == 1 else f"{data.shots} shots")
    for split, limit in ("test", data.test_rows), ("dev", data.dev_rows):
        sizes = {len(getattr(dataset.tasks[name], split)) for name in order}
        if limit in sizes:
            at_most = "at most " if len(sizes) > 1 else ""
            words.append(f"{at_most}{limit} {split} rows each")
    return ", ".join(words)


def _hide_passwords_in(values: dict[str, Any]) -> dict[str, Any]:
    def hidden(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(hidden, value))
        return hide_passwords(value) if isinstance(value, str) else value

    return {name: hidden(value) for name, value in values.items()}
