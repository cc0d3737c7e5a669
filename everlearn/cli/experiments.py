"""The commands that train: `demo`, `run`, `study` and `sweep`."""

import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

import search_spaces
from everlearn.cli import summaries
from everlearn.cli.options import Json, options_of, typed_values
from everlearn.cli.output import print_json
from orchestrator.config import JobConfig, RunConfig, StudyConfig, SweepConfig
from orchestrator.display import say

C = TypeVar("C", bound=JobConfig)
File = Annotated[str | None, typer.Argument(help="A YAML file of options.", show_default=False)]
Study = Annotated[
    str | None, typer.Argument(help="A YAML file of options, or a built-in study's name.")
]
Space = Annotated[str, typer.Argument(help="A YAML file, or a built-in space's name.")]
DEMO = search_spaces.load(str(search_spaces.built_in("space")["demo"]), "space")


@options_of(SweepConfig, **(DEMO | {"set": None}))
def demo(as_json: Json = False, **options: Any) -> None:
    """Run a small sweep on the built-in tasks, and write its report."""
    from orchestrator.report.command import write_report
    from orchestrator.sweep.command import sweep as start
    from orchestrator.workspace import Workspace

    config = SweepConfig.merge(typed_values(options), DEMO)
    _execute(start, config, summaries.sweep, as_json)
    if not config.dry_run:
        say(f"Open the report in a browser: {write_report(Workspace.of(config))[0]}")


@options_of(RunConfig)
def run(config: File = None, as_json: Json = False, **options: Any) -> None:
    """Learn one stream of tasks with one method."""
    file = search_spaces.load(config, "config") if config else {}
    merged = RunConfig.merge(typed_values(options), file)
    from orchestrator.run import run as start

    _execute(start, merged, summaries.run, as_json)


@options_of(StudyConfig)
def study(config: Study = None, as_json: Json = False, **options: Any) -> None:
    """Compare methods over task orders and seeds."""
    file = _named(config, "study") if config else {}
    merged = StudyConfig.merge(typed_values(options), file)
    from orchestrator.study import study as start

    _execute(start, merged, summaries.study, as_json)


@options_of(SweepConfig)
def sweep(space: Space, as_json: Json = False, **options: Any) -> None:
    """Search settings on dev, and confirm the best on test."""
    merged = SweepConfig.merge(typed_values(options), _named(space, "space"))
    from orchestrator.sweep.command import sweep as start

    _execute(start, merged, summaries.sweep, as_json)


def _named(reference: str, kind: search_spaces.Kind) -> dict[str, Any]:
    return {"source": Path(reference).stem} | search_spaces.load(reference, kind)


def _execute(
    start: Callable[[C], Any], config: C, show: Callable[[Any], None], as_json: bool
) -> None:
    with redirect_stdout(sys.stderr):  # libraries and plug-ins print
        outcome = start(config)
    if as_json:
        print_json(outcome.document | ({"errors": outcome.problems} if outcome.problems else {}))
    else:
        (summaries.dry_run if config.dry_run else show)(outcome.document)
    for problem in outcome.problems:
        say(f"Error: {problem}", "red")
    if outcome.problems:
        raise typer.Exit(1)
    if not (config.dry_run or config.tracking_uri or "shard" in outcome.document):
        own = config.workspace != JobConfig.model_fields["workspace"].default
        where = f" --workspace {shlex.quote(str(config.workspace))}" if own else ""
        say(f"Browse the runs in MLflow: everlearn ui{where}")
