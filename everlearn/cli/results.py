"""The commands that show results: `report` and `ui`."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from everlearn.cli.options import Json, options_of, typed_values
from everlearn.cli.output import out, print_json
from orchestrator.config import WorkspaceConfig
from orchestrator.display import say
from trainers.errors import InputError

if TYPE_CHECKING:
    from orchestrator.workspace import Workspace

HOST = "127.0.0.1"
Output = Annotated[
    Path | None, typer.Option(help="The file to write.  [default: report.html in the workspace]")
]
Tables = Annotated[
    Path | None,
    typer.Option(help="Also write tables (CSV, Parquet, LaTeX) and figures (PDF, SVG) here."),
]
Jobs = Annotated[
    list[str] | None,
    typer.Option("--job", metavar="NAME", help="Only this job, by name or key. Repeatable."),
]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port on loopback.")]
Browser = Annotated[bool, typer.Option(help="Open a browser, if this is a terminal.")]


@options_of(WorkspaceConfig)
def report(
    output: Output = None,
    tables: Tables = None,
    jobs: Jobs = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write one self-contained HTML file about a workspace's runs."""
    from orchestrator.report.command import write_report

    try:
        path, *files = map(str, write_report(_workspace(options), output, tables, jobs or ()))
    except OSError as error:
        raise InputError(f"Cannot write the report: {error}") from error
    if as_json:
        print_json({"report": path, "tables": files})
    else:
        out.print("\n".join([path, *files]), soft_wrap=True)


@options_of(WorkspaceConfig)
def ui(port: Port = 5000, browser: Browser = True, as_json: Json = False, **options: Any) -> None:
    """Serve MLflow's UI on a workspace, on loopback."""
    from orchestrator.launch import child_processes
    from orchestrator.tracking.overview import opening_address

    workspace = _workspace(options)
    if (uri := workspace.tracking_uri).startswith("http"):
        raise InputError(f"These runs are on a server that has its own UI: {uri}")
    if not (workspace.server or workspace.database.is_file()):
        raise InputError(
            f"{workspace.folder} has no runs. Give --workspace, or try everlearn demo."
        )
    if _is_listening(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", HOST, "--port", str(port)]
    command += ["--no-serve-artifacts", "--default-artifact-root", workspace.artifacts]
    variables = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # as an argument, other users could read its password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    workspace.create()
    log = workspace.folder / "everlearn-ui.log"
    url = f"http://{HOST}:{port}/{opening_address(workspace.client())}"
    with log.open("w") as file, child_processes.ending_children() as end_on_kill:
        server = subprocess.Popen(command, env=variables, stdout=file, stderr=file)
        while server.poll() is None and not _is_listening(port):
            time.sleep(0.2)
        end_on_kill()
        if server.poll() is None:
            if as_json:
                print_json({"url": url})
            else:
                out.print(f"MLflow is at {url}\nStop it with Ctrl-C.", soft_wrap=True)
            if browser and sys.stdout.isatty():
                typer.launch(url)
        server.wait()
    say(f"Error: MLflow's server stopped. See {log}.", "red")
    raise typer.Exit(1)


def _workspace(options: dict[str, Any]) -> "Workspace":
    from orchestrator.workspace import Workspace

    return Workspace.of(WorkspaceConfig.merge(typed_values(options), {}))


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
