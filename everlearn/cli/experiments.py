"""The commands that train: `demo`, `run`, `study` and `sweep`."""

import shlex
from typing import Annotated, Any

import typer

import search_spaces
from everlearn.cli import summaries
from everlearn.cli.options import Json, options_of, typed_values
from everlearn.cli.output import print_json
from everlearn.experiments.starting import Kind, configure, start
from orchestrator.config import JobConfig, RunConfig, StudyConfig, SweepConfig
from orchestrator.display import say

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
    from orchestrator.workspace import Workspace

    config = SweepConfig.merge(typed_values(options), DEMO)
    _execute("sweep", config, as_json)
    if not config.dry_run:
        say(f"Open the report in a browser: {write_report(Workspace.of(config))[0]}")


@options_of(RunConfig)
def run(config: File = None, as_json: Json = False, **options: Any) -> None:
    """Learn one stream of tasks with one method."""
    _execute("run", configure("run", config, typed_values(options)), as_json)


@options_of(StudyConfig)
def study(config: Study = None, as_json: Json = False, **options: Any) -> None:
    """Compare methods over task orders and seeds."""
    _execute("study", configure("study", config, typed_values(options)), as_json)


@options_of(SweepConfig)
def sweep(space: Space, as_json: Json = False, **options: Any) -> None:
    """Search settings on dev, and confirm the best on test."""
    _execute("sweep", configure("sweep", space, typed_values(options)), as_json)


def _execute(kind: Kind, config: JobConfig, as_json: bool) -> None:
    """Run a job and print its result. Exit with status 1 if any of its streams failed."""
    result = start(kind, config)
    if as_json:
        print_json(result)
    else:
        getattr(summaries, "dry_run" if config.dry_run else kind)(result)
    for problem in result.get("errors", ()):
        say(f"Error: {problem}", "red")
    if "errors" in result:
        raise typer.Exit(1)
    if not (config.dry_run or config.tracking_uri or "shard" in result):
        own = config.workspace != JobConfig.model_fields["workspace"].default
        where = f" --workspace {shlex.quote(str(config.workspace))}" if own else ""
        say(f"Browse the runs in MLflow: everlearn ui{where}")
