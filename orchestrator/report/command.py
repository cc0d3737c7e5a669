"""The `report` command: writes the page and the files for a paper, and logs the page to MLflow."""

from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.databases import is_read_only
from orchestrator.display import warn
from orchestrator.outages import one_line
from orchestrator.report.export import data_files
from orchestrator.report.files import write_files
from orchestrator.report.page import render_report
from orchestrator.report.printing import print_files
from orchestrator.report.results import Result, read_results
from orchestrator.tracking.refusals import refusal
from orchestrator.workspace import Workspace


def write_report(
    workspace: Workspace,
    output: Path | None = None,
    tables: Path | None = None,
    jobs: Collection[str] = (),
    attach: bool = True,
) -> list[Path]:
    """Report on the named `jobs`, or the whole workspace.

    Returns the files written, the page first.
    """
    results = read_results(workspace.store, jobs)
    page = render_report(results)
    files = {output or workspace.folder / "report.html": page.encode()}
    if tables:
        found = print_files(results) | data_files(results)
        files |= {tables / name: content for name, content in found.items()}
    paths = write_files(files)
    if attach and not jobs:
        _attach(workspace, results, page)
    return paths


def _attach(workspace: Workspace, results: Sequence[Result], page: str) -> None:
    """Log the page to the latest job's MLflow run, without text from users' own data."""
    run_id = next((result.job.run_id for result in results if result.job.run_id), None)
    database = workspace.database
    if run_id and (workspace.server or (database.exists() and not is_read_only(database))):
        if not all(result.job.built_in for result in results):
            page = render_report([result.without_text() for result in results])
        try:
            workspace.client().log_text(run_id, page, "workspace.html")
        except Exception as error:
            cause = refusal(error, workspace) or one_line(error)
            warn(f"The report is written, but not logged to MLflow: {cause}")
