"""The command that turns a result into a model folder: `export`."""

from typing import Annotated, Any

import typer

from everlearn.cli.models import ModelDir, print_outcome
from everlearn.cli.options import Json, options_of, typed_values
from orchestrator.config import WorkspaceConfig

Source = Annotated[str, typer.Argument(help="A job's name or key, or an MLflow run's id.")]
Method = Annotated[
    str | None, typer.Option(help="Of a job, take this method's stream with the best dev score.")
]
Replace = Annotated[bool, typer.Option("--replace", help="Replace another model in that folder.")]


@options_of(WorkspaceConfig)
def export(
    job: Source,
    model_dir: ModelDir,
    method: Method = None,
    replace: Replace = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write a finished model to a folder, with a model card."""
    from everlearn.editing.exporting import export as start

    places = WorkspaceConfig.merge(typed_values(options), {}).model_dump()
    print_outcome(start(job, model_dir, method=method, replace=replace, **places), as_json)
