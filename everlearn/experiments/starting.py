"""Configures and runs a job, for both the commands and the Python functions."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import search_spaces
from orchestrator.config import JobConfig, RunConfig, StudyConfig, SweepConfig

Kind = Literal["run", "study", "sweep"]
CONFIGS: dict[Kind, tuple[type[JobConfig], search_spaces.Kind, str]] = {
    "run": (RunConfig, "config", "orchestrator.run"),
    "study": (StudyConfig, "study", "orchestrator.study"),
    "sweep": (SweepConfig, "space", "orchestrator.sweep.command"),
}
"""For each kind of job: its config class, its kind of YAML file, and the module that runs it."""


def configure(kind: Kind, file: str | None, given: Mapping[str, Any]) -> JobConfig:
    """Build a job's config from a YAML file or a built-in one, overridden by `given`."""
    config, file_kind, _ = CONFIGS[kind]
    stored = search_spaces.load(file, file_kind) if file else {}
    source = {"source": Path(file).stem} if file and kind != "run" else {}
    return config.merge(given, source | stored)


def start(kind: Kind, config: JobConfig) -> dict[str, Any]:
    """Run a job and return what `--json` prints, with the key `errors` if any stream failed."""
    with redirect_stdout(sys.stderr):  # keep libraries' and plug-ins' prints out of stdout
        outcome = getattr(import_module(CONFIGS[kind][2]), kind)(config)
    return outcome.document | ({"errors": outcome.problems} if outcome.problems else {})
