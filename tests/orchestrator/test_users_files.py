"""No command replaces a file that Everlearn did not write."""

import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.orchestrator.harness import free_port
from tests.orchestrator.simulated import record, save

ROWS = "text,intent\nhello,greet\n"


@pytest.fixture(autouse=True)
def job(workspace, monkeypatch):
    monkeypatch.setattr("orchestrator.report.results.DETAILED", 0)  # figures take seconds
    save(workspace.store, "run", "a run", {"m": [record("ab", [[90], [70, 80]])]})


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tasks.csv", "--tables ."),
        ("tasks.parquet", "--tables ."),
        ("tables.tex", "--tables ."),
        ("a-run-tasks.tex", "--tables ."),
        ("index.html", "--output index.html"),
        ("report.html", "--workspace . --storage everlearn-runs"),
    ],
)
def test_a_report_replaces_no_file_of_the_users(name, options, command, here):
    (here / name).write_text(ROWS)
    if name.endswith(".parquet"):
        pq.write_table(pa.table({"text": ["hello"], "intent": ["greet"]}), here / name)
    before = contents(here)
    shown = command("report", *options.split(), status=2)
    assert f"{name} exists, and Everlearn did not write it" in shown
    assert contents(here) == before


def test_a_report_replaces_no_pipe_or_device(command, here):
    os.mkfifo(here / "pipe")
    command("report", "--output", "pipe", status=2)
    assert (here / "pipe").is_fifo()


def test_a_report_replaces_its_own_files(command, workspace, here):
    (here / "empty.html").touch()
    (here / "link.html").symlink_to("empty.html")
    command("report", "--tables", ".", "--output", "link.html")
    before = contents(here)
    save(workspace.store, "run", "another", {"m": [record("ab", [[50], [40, 60]], seed=1)]})
    command("report", "--tables", ".", "--output", "link.html")
    unchanged = [path.name for path, content in before.items() if content == path.read_bytes()]
    assert all(name.startswith("a-run-") for name in unchanged)
    assert (here / "link.html").is_symlink()


def test_a_workspace_in_the_users_folder_leaves_their_log_and_runs(
    command, workspace, here, monkeypatch
):
    client, popen = workspace.client(), subprocess.Popen
    location = (here / "theirs" / "artifacts").as_uri()
    run = client.create_run(client.create_experiment("theirs", location))
    (workspace.folder / "ui.log").write_text(ROWS)
    monkeypatch.setattr(subprocess, "Popen", lambda line, **options: popen(["true"], **options))
    command("ui", "--port", free_port(), status=1)
    assert (workspace.folder / "ui.log").read_text() == ROWS
    assert client.get_run(run.info.run_id).info.artifact_uri.startswith(location)
