"""From a job's options to its outcome. The commands and the Python functions both come here."""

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
"""Each kind of job's options, what its file is called, and the module that runs it."""


def configure(kind: Kind, file: str | None, given: Mapping[str, Any]) -> JobConfig:
    """The options of a YAML file or a built-in one, overridden by those `given`."""
    config, called, _ = CONFIGS[kind]
    stored = search_spaces.load(file, called) if file else {}
    source = {"source": Path(file).stem} if file and kind != "run" else {}
    return config.merge(given, source | stored)


def start(kind: Kind, config: JobConfig) -> dict[str, Any]:
    """What `--json` prints. It has `errors` if any stream failed."""
    with redirect_stdout(sys.stderr):  # libraries and plug-ins print
        outcome = getattr(import_module(CONFIGS[kind][2]), kind)(config)
    return outcome.document | ({"errors": outcome.problems} if outcome.problems else {})
