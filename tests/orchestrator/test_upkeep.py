"""`status` and `clean`."""

import shlex

import pytest

from orchestrator.jobs import read_jobs
from orchestrator.upkeep.cleaning import KINDS, Plan
from tests.orchestrator.harness import DIAL, all_runs
from trainers.errors import InputError
from trainers.stream.record import state_files, stream_folder

TEACHER = f"cache/{20 * 'a'}/teacher-{20 * 'b'}.safetensors"
QUICK = "--no-ray", "--tasks", "travel,home,music", "--orders", "3", "--seeds", "1", "--json"


@pytest.fixture
def jobs(command):
    return lambda: {job["name"]: job for job in command("status", "--json")["jobs"]}


def with_weights(workspace, keys):
    return [key for key in keys if state_files(stream_folder(workspace.store, key))]


def test_a_job_is_seen_running_then_dead_and_its_command_resumes_it(
    spawn, command, config, control, jobs, workspace
):
    control.close("dial-home")
    orders = "--orders", "travel,music,home;music,travel,home"
    study = spawn("study", config(methods=[DIAL]), *QUICK, *orders, "--name", "one")
    control.held(study, "dial-home")
    for name in TEACHER, "cache/notes.txt":
        workspace.store.write(name, b"needed")
    found = jobs()["one"]
    assert (found["state"], found["progress"]) == ("running", "0 of 2 streams")
    assert found["seconds_left"] > 0 and found["resume"] is None
    assert command("clean", "--yes", "--json")["items"] == []
    assert "one is running" in command("clean", "--job", "one", "--yes", status=2)

    study.kill()
    assert jobs()["one"]["state"] == "dead"
    command("clean", "--yes")
    assert not workspace.store.exists(TEACHER) and workspace.store.exists("cache/notes.txt")
    assert f"To resume one: {jobs()['one']['resume']}" in command("status")
    result = command(*shlex.split(jobs()["one"]["resume"])[1:], "--json")
    assert control.begun() == {"dial travel": 2, "dial music": 2, "dial home": 3}
    [found] = jobs().values()
    assert (found["state"], found["progress"], found["best"]) == ("done", "2 of 2 streams", "dial")
    assert found["score"] == pytest.approx(result["methods"]["dial"]["mean"]) and found["bytes"]


def test_clean_frees_space_and_leaves_results_and_exports(command, tiny, jobs, workspace):
    study = "study", "--benchmark", "demo", "--set", f"backbone={tiny('bert')}", *QUICK
    before = command(*study, "--methods", "frozen,slda", "--name", "both")
    command(*study, "--methods", "slda", "--name", "part")
    client, [part, both] = workspace.client(), read_jobs(workspace.store)
    experiments = [all_runs(client)[0].info.experiment_id]
    registered = client.search_logged_models(experiments)[-1]
    client.create_registered_model("shipped")
    client.create_model_version("shipped", registered.artifact_location)

    files = workspace.store.files()
    assert "Give --yes" in command("clean", status=2)
    planned = command("clean", "--dry-run", "--json")["items"]
    assert workspace.store.files().keys() == files.keys() and len(planned) == 3
    assert command("clean", "--yes", "--json")["items"] == planned
    assert [m.model_id for m in client.search_logged_models(experiments)] == [registered.model_id]
    assert any("backbones/" in path for path in workspace.store.files())
    assert 2 <= len(with_weights(workspace, both.streams())) <= 4
    command("export", "both", "model", "--method", "slda")
    assert command(*study, "--methods", "frozen,slda", "--name", "both") == before
    assert len(client.search_logged_models(experiments)) > 1

    command("clean", "--job", "both", "--yes")
    assert list(jobs()) == ["part"] and jobs()["part"]["progress"] == "3 of 3 streams"
    assert set((workspace.store / "streams").names()) == part.streams()
    left = {run.info.run_id for run in all_runs(client)} - {registered.source_run_id}
    assert left == {part.run_id, *part.run_ids.values()} - {registered.source_run_id}


def test_a_failed_job_says_so(command, config, jobs):
    command("run", config(set={"mishap": "raise"}), "--method", DIAL, "--no-ray", status=1)
    [found] = jobs().values()
    assert found["state"] == "failed" and found["resume"].endswith("--no-ray")


def test_a_folder_that_is_no_workspace_is_refused(command, here):
    (here / "cache").mkdir()
    assert "is no workspace" in command("clean", "--workspace", here, "--yes", status=2)
    assert (here / "cache").exists()


def test_a_study_that_grew_in_vain_is_not_done_and_keeps_its_weights(
    command, config, jobs, workspace
):
    study = "study", config(methods=[DIAL]), *QUICK, "--name", "grown"
    command(*study, "--seeds", "2")
    [job] = read_jobs(workspace.store)
    (workspace.store / "streams").delete_folder(job.arms["dial"][-1])
    command(*study)
    assert jobs()["grown"]["state"] == "dead" and jobs()["grown"]["resume"].count("&&") == 1
    assert command("clean", "--checkpoints", "--yes", "--json")["items"] == []


def test_nothing_is_deleted_if_a_job_began_after_the_plan_or_is_damaged(command, config, workspace):
    command("run", config(), "--method", DIAL, "--no-ray")
    plan = Plan(workspace, KINDS, [])
    command("run", config(), "--method", DIAL, "--no-ray", "--seed", "1")
    with pytest.raises(InputError, match="has begun meanwhile"):
        plan.carry_out()
    for job in read_jobs(workspace.store):
        command("clean", "--job", job.key, "--yes")
    workspace.store.write("jobs/cut.json", b"{")
    assert "cut.json is damaged" in command("clean", "--yes", status=2)
    workspace.store.delete("jobs/cut.json")
    command("clean", "--yes")
    kept = {path.partition("/")[0] for path in workspace.store.files()}
    assert not kept & {"tasks", "configs", "streams", "artifacts"}
