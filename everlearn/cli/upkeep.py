"""The commands that maintain a workspace: `status` and `clean`."""

import sys
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

from everlearn.cli.options import Json, options_of, typed_values
from everlearn.cli.output import out, print_json, print_table
from orchestrator.config import WorkspaceConfig
from orchestrator.display import plain, say
from trainers.errors import InputError

if TYPE_CHECKING:
    from orchestrator.workspace import Workspace

Caches = Annotated[bool, typer.Option("--caches", help="Shared work that can be recomputed.")]
Checkpoints = Annotated[
    bool, typer.Option("--checkpoints", help="All weights except each method's best.")
]
Models = Annotated[bool, typer.Option("--models", help="The models that are logged to MLflow.")]
Jobs = Annotated[
    list[str] | None,
    typer.Option("--job", metavar="NAME", help="Drop this job with its results. Repeatable."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Delete without asking.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would be deleted.")]


@options_of(WorkspaceConfig)
def status(as_json: Json = False, **options: Any) -> None:
    """List a workspace's jobs: their state, progress, best score and size."""
    from orchestrator.upkeep.cleaning import cached_files
    from orchestrator.upkeep.status import statuses

    workspace = _existing_workspace(options)
    jobs, cached = statuses(workspace), sum(cached_files(workspace.store).values())
    if as_json:
        print_json({"jobs": list(map(asdict, jobs)), "cache_bytes": cached})
        return
    rows = [
        [
            *(job.name, job.key, job.state, job.progress),
            None if job.score is None else f"{job.best} {job.score:.1f} on {job.split}",
            None if job.seconds_left is None else timedelta(seconds=round(job.seconds_left)),
            decimal(job.bytes),
        ]
        for job in jobs
    ]
    header = ["Job", "Key", "State", "Progress", "Best", "Time left", "Disk"]
    print_table(f"{workspace.folder}, with {decimal(cached)} of caches", header, rows, words=5)
    for job in jobs:
        if job.resume:
            out.print(plain(f"To resume {job.name}: {job.resume}"), soft_wrap=True)


@options_of(WorkspaceConfig)
def clean(
    caches: Caches = False,
    checkpoints: Checkpoints = False,
    models: Models = False,
    jobs: Jobs = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Free disk space, or drop a job. By default: caches, checkpoints and logged models."""
    from orchestrator.upkeep import cleaning

    chosen = zip(cleaning.KINDS, (caches, checkpoints, models), strict=True)
    kinds = [kind for kind, wanted in chosen if wanted] or ([] if jobs else list(cleaning.KINDS))
    plan = cleaning.Plan(_existing_workspace(options), kinds, jobs or ())
    found = plan.deletions
    for each in found:
        say(f"{decimal(each.bytes):>9}  {each.what}")
    if not found:
        say("There is nothing to delete that no running or remaining job needs.")
    elif not dry_run:
        if not (yes or sys.stdin.isatty()):
            raise InputError("Nothing was deleted, since there is no terminal to ask. Give --yes.")
        if not yes:
            typer.confirm("Delete these?", abort=True, err=True)
        plan.carry_out()
        say(f"Freed {decimal(sum(each.bytes for each in found))}.")
    if as_json:
        items = [{"what": each.what, "bytes": each.bytes} for each in found]
        print_json({"items": items, "deleted": not dry_run})


def _existing_workspace(options: dict[str, Any]) -> "Workspace":
    from orchestrator.workspace import Workspace

    return Workspace.existing(WorkspaceConfig.merge(typed_values(options), {}))
