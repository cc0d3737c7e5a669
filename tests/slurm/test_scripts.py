"""The sbatch scripts under a real Slurm. Run them as `tests/slurm/one-node pytest tests/slurm`."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from orchestrator.jobs import read_jobs
from orchestrator.workspace import Workspace
from tests.orchestrator.harness import BIN, DIAL, PLUGINS, Control, check_runs, wait_for

pytestmark = pytest.mark.skipif(
    not os.environ.get("EVERLEARN_TEST_SLURM"), reason="needs tests/slurm/one-node"
)
SCRIPTS = Path(__file__).parents[2] / "slurm"
SMALL = ("--benchmark", "demo", "--tasks", "travel,home,music", "--seeds", "1", "--json")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # no search for a cloud
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.chdir(tmp_path)


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def submit(script, options, *command):
    return slurm("sbatch", "--parsable", *options.split(), SCRIPTS / f"{script}.sbatch", *command)


def finish(job, state="COMPLETED"):
    """The JSON that it printed."""
    wait_for(lambda: not slurm("squeue", "--noheader"), "the jobs' end")
    output = Path(f"slurm-{job}.out").read_text()
    assert f"JobState={state}" in slurm("scontrol", "show", "job", job), output
    return next((json.loads(line) for line in output.splitlines() if line.startswith("{")), None)


@pytest.mark.parametrize(
    ("options", "streams"), [("-c 1 --mem 8G", 1), ("-c 2 --mem 3G", 1), ("-c 2 --mem 4G", 2)]
)
def test_a_command_keeps_to_its_cpus_and_memory(options, streams, tiny):
    study = "study", "--methods", "frozen", "--set", f"backbone={tiny('bert')}", *SMALL
    assert finish(submit("array", options, *study, "--dry-run"))["resources"]["parallel"] == streams


def test_an_arrays_shards_run_together_and_a_last_job_logs_them(tiny, tmp_path):
    control = Control(tmp_path / "control")
    control.close("gated-ple-travel", "dial-travel")
    settings = f"backbone={tiny('bert')} control={control.folder} episodes=2 student_episodes=2"
    study = ["study", "--methods", f"{DIAL},{PLUGINS}:gated-ple", "--orders", "3", *SMALL]
    study += [part for setting in settings.split() for part in ("--set", setting)]
    shards = submit("array", "--array 0-1 -c 1 --mem 4G", *study)
    last = submit("array", f"--dependency afterok:{shards}", *study)
    wait_for(lambda: len(list(control.folder.glob("*.held"))) == 2, "both shards at work")
    assert not (tmp_path / "everlearn-runs" / "mlflow.db").exists()
    control.release("gated-ple-travel", "dial-travel")
    result = finish(last)
    assert "reused: 6 of 6 streams" in Path(f"slurm-{last}.out").read_text()
    assert [len(method["runs"]) for method in result["methods"].values()] == [3, 3]
    assert control.begun().total() == 6 * 3
    assert len(check_runs(Workspace(tmp_path / "everlearn-runs").client())) == 1 + 6


@pytest.mark.parametrize("script", ["cluster", "array"])
def test_a_job_near_its_time_limit_is_requeued_and_continues(script, tiny, tmp_path):
    control = Control(tmp_path / "control")
    control.close("dial-home")
    study = "study", "--methods", DIAL, "--orders", "travel,home,music", "--fresh", *SMALL
    settings = "--set", f"backbone={tiny('bert')}", "--set", f"control={control.folder}"
    job = submit(script, "--time 30", *study, *settings)
    wait_for((control.folder / "dial-home.held").exists, "the second task")
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    wait_for(lambda: slurm("squeue", "--noheader", "--format=%T") == "PENDING", "the requeue")
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=30", "StartTime=now")
    assert finish(job)["methods"]["dial"]["mean"] == 75
    assert control.begun() == {"dial travel": 1, "dial home": 2, "dial music": 1}
    assert len(read_jobs(Workspace(tmp_path / "everlearn-runs").store)) == 1


def test_a_sweep_runs_on_the_cluster_within_its_memory(tiny):
    Path("space.yaml").write_text(json.dumps({"method": DIAL, "search": {"decay": [0.125, 0]}}))
    sweep = "sweep space.yaml --trials 2 --orders 2 --final-streams 0 --confirm-orders 0"
    job = submit("cluster", "--mem 3G", *sweep.split(), "--set", f"backbone={tiny('bert')}", *SMALL)
    assert len(finish(job)["trials"]) == 2
    places = [json.loads(file.read_text()) for file in Path().glob("*/streams/*/worker.json")]
    assert len(places) > 1 and len({place["pid"] for place in places}) == 1


@pytest.mark.parametrize(
    ("script", "options"), [("array", ""), ("cluster", ""), ("cluster", "--mem 100M")]
)
def test_bad_input_or_a_ray_that_cannot_start_fails_the_job(script, options):
    job = submit(script, options, "run", "--benchmark", "none")
    finish(job, "FAILED")
    cause = "Failed to start Ray" if options else "Unknown benchmark"
    assert cause in Path(f"slurm-{job}.out").read_text()
