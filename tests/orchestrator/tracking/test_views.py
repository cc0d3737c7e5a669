"""What MLflow shows of a job: its metrics, its description, its data and its models."""

import json
import math
import shutil
from pathlib import Path

import mlflow.pyfunc
import pytest
import yaml

from orchestrator.report.markdown import escape
from orchestrator.tracking.overview import opening_address
from orchestrator.tracking.runs import DESCRIPTION, Runs, RunSpec
from orchestrator.workspace import Workspace
from tests.orchestrator.harness import DIAL, check_runs

QUICK = ("--no-ray", "--json")


def views(client):
    tags = client.get_experiment_by_name("everlearn").tags
    saved = [json.loads(value) for key, value in tags.items() if "sharedViewState" in key]
    return {view["name"]: json.loads(view["state"]) for view in saved}


def shown(client, view):
    """The names of the runs in a saved view, in its order."""
    state, experiment = views(client)[view], client.get_experiment_by_name("everlearn")
    order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
    runs = client.search_runs([experiment.experiment_id], state["searchFilter"], order_by=[order])
    return [run.info.run_name for run in runs]


def test_a_sweep_is_headed_by_its_winner_and_score_is_always_on_test(command, config, workspace):
    file = config(method=DIAL, tasks="travel,home", search={"skill": {"low": 0.3, "high": 1.0}})
    line = ["sweep", file, "--trials=3", "--orders=2", "--final-streams=1", "--confirm-orders=1"]
    line += ["--objective=worst", "--set=test_rows=8", "--name=s", "--no-prune", *QUICK]
    result = command(*line)
    client = workspace.client()
    runs = {name: run.data for name, run in check_runs(client).items()}
    tested = [name for name in runs if name.startswith(("best", "defaults"))]
    assert {name for name, run in runs.items() if "score" in run.metrics} == {"s", *tested}
    assert all("dev/score" in run.metrics for run in runs.values())
    assert {run.params["subset"] for run in runs.values()} == {"2 of 4 tasks, 8 test rows each"}
    assert runs["s"].metrics["score"] == result["confirmation"]["methods"]["best"]["mean"]
    assert runs["s"].metrics["dev/worst_order"] == result["best"]["value"]
    assert runs["final of the defaults"].metrics["dev/worst_order"] == result["final"][-1]["value"]
    streams = [runs[name].metrics["dev/score"] for name in ("trial 1 o1 s0", "trial 1 o2 s1")]
    assert runs["trial 1"].metrics["dev/score"] == pytest.approx(sum(streams) / 2)

    values = {f"trial {trial['number']}": trial["value"] for trial in result["trials"]}
    for listed in shown(client, "s: trials"), shown(client, "Overview")[1:4]:
        assert [values[name] for name in listed] == sorted(values.values(), reverse=True)
    assert "params.`skill`" in views(client)["Overview"]["selectedColumns"]
    assert "everlearn sweep " in runs["s"].tags[DESCRIPTION]
    saved = yaml.safe_load(
        Path(client.download_artifacts(result["run_id"], "config.yaml")).read_text()
    )
    assert (saved["trials"], saved["objective"]) == (3, "worst")

    client.set_tag(result["run_id"], DESCRIPTION, "My notes")
    command(*line)
    assert client.get_run(result["run_id"]).data.tags[DESCRIPTION] == "My notes"
    client.delete_run(result["run_id"])
    opening_address(client)
    assert set(views(client)) == {"Overview", "All runs, nested"}


def test_models_are_named_and_scored_and_share_a_backbone(command, here, tiny, workspace):
    backbone = shutil.copytree(tiny("bert"), here / "bert")
    line = ["--benchmark=demo", "--tasks=travel,home", "--methods=frozen,slda", "--name=v1.0"]
    result = command(
        "study", *line, "--orders=1", "--seeds=1", f"--set=backbone={backbone}", *QUICK
    )
    runs = check_runs(client := workspace.client())
    models = client.search_logged_models([runs["v1.0"].info.experiment_id])
    scores = {m.name: {each.key: each.value for each in m.metrics}["score"] for m in models}
    means = {name: method["mean"] for name, method in result["methods"].items()}
    assert scores == {f"{name} o1 s0, v1_0": mean for name, mean in means.items()}
    assert runs["v1.0"].data.metrics["score"] == max(means.values())
    stream = client.get_run(runs["slda o1 s0"].info.run_id)
    inputs = {each.dataset.name: each.dataset.digest for each in stream.inputs.dataset_inputs}
    assert inputs == {task: stream.data.tags[f"data.{task}"] for task in ("travel", "home")}
    [weights] = workspace.folder.glob("artifacts/**/model.safetensors")

    def answer(uri):
        return mlflow.pyfunc.load_model(uri).predict([{"text": "lights off"}])

    # Away from the workspace, the model loads the backbone from its original source.
    alone = shutil.copytree(
        workspace.folder / f"artifacts/{stream.info.run_id}/artifacts/model", "m"
    )
    moved = Workspace(workspace.folder.rename(here / "moved"))
    assert not weights.exists()
    expected = answer(alone)
    shutil.rmtree(backbone)
    moved.client()
    mlflow.set_tracking_uri(moved.tracking_uri)
    try:
        assert answer(f"runs:/{stream.info.run_id}/model") == expected
        assert answer(f"models:/{stream.outputs.model_outputs[0].model_id}") == expected
    finally:
        mlflow.set_tracking_uri(None)


def test_a_figure_that_a_grown_job_has_lost_is_not_left_standing(workspace):
    runs = Runs(workspace, "job")
    run = runs.open(RunSpec("job", "a sweep", "sweep"))
    for metrics in {"score": 90, "dev/score": 80}, {"dev/score": 70}, {"dev/score": 70}:
        runs.revise(run, metrics, {})
    runs.set_status(run, "FINISHED")
    found = check_runs(runs.client)["a sweep"].data.metrics
    assert math.isnan(found["score"]) and found["dev/score"] == 70


def test_names_stay_text_in_markdown():
    assert escape("top_k, 5%") == "top_k, 5%"
    assert not set(escape("_a_ *b* [c](d) <e> `f` | www.g\n# h")) & set("_*[]<>`|.\n")
