"""The command that turns a result into a model folder: `export`."""

from typing import Annotated, Any

import typer

from everlearn.cli.models import print_outcome
from everlearn.cli.options import Json, ModelDir, options_of, typed_values
from orchestrator.config import WorkspaceConfig

Source = Annotated[str, typer.Argument(help="A job's name or key, or an MLflow run's id.")]
Method = Annotated[
    str | None, typer.Option(help="Take this method's stream with the job's best dev score.")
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
    from everlearn.editing.exporting import export as export_model

    locations = WorkspaceConfig.merge(typed_values(options), {}).model_dump()
    print_outcome(
        export_model(job, model_dir, method=method, replace=replace, **locations), as_json
    )
