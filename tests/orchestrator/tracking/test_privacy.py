"""MLflow gets no text from users' own files."""

import json

import mlflow.pyfunc
import pytest

from orchestrator.privacy import OTHER_TEXT, record_without_text
from tests.orchestrator.harness import PLUGINS, all_runs
from tests.orchestrator.simulated import record

PARROT, SECRET = f"{PLUGINS}:parrot", "my pin is"
QUICK = ("--no-ray", "--json")


@pytest.fixture
def own(here, config):
    """A config for files of the user's, one of them named like a built-in benchmark."""
    rows = [f"{SECRET} {number},intent {number % 2}" for number in range(40)]
    for name in "demo", "bank":
        (here / f"{name}.csv").write_text("\n".join(["text,intent", *rows]))
    return lambda **options: config(benchmark=None, method=PARROT, **options)


def holding(workspace, text):
    """The names of MLflow's files that hold the text, the database included."""
    files = [workspace.database, *filter(lambda path: path.is_file(), artifacts(workspace))]
    return {file.name for file in files if text.encode() in file.read_bytes()}


def artifacts(workspace):
    return (workspace.folder / "artifacts").rglob("*")


def test_samples_answers_and_errors_stay_in_the_workspace(command, own, workspace):
    sizes = {"orders": 1, "trials": 2, "final_streams": 1, "confirm_orders": 1, "confirm_seeds": 1}
    file = own(data=["demo.csv", "bank.csv"], search={"mishap": ["quote", "none"]}, **sizes)
    result = command("sweep", file, *QUICK)
    assert any(SECRET in str(trial["error"]) for trial in result["trials"])
    command("report")
    assert SECRET in (workspace.folder / "report.html").read_text("utf-8")

    logged = {"record.json", "error.txt", "trials.json", "report.html", "workspace.html"}
    assert logged <= {file.name for file in artifacts(workspace)}
    assert holding(workspace, SECRET) == set()
    assert "error.txt" in holding(workspace, "plugins.py") & holding(workspace, "KeyError")


def test_a_benchmarks_run_shows_its_own_samples_and_none_of_an_older_job(
    command, own, config, workspace, demo
):
    command("run", own(data="demo.csv"), *QUICK)
    [file] = workspace.folder.glob("jobs/*")
    job = json.loads(file.read_text())
    assert job["benchmark"] == "demo"
    file.write_text(
        json.dumps({name: job[name] for name in job.keys() - {"built_in"}} | {"format": 1})
    )
    command("run", config(method=PARROT, tasks="home"), *QUICK)
    command("report")
    assert len(all_runs(workspace.client())) == 2 and holding(workspace, SECRET) == set()
    shown = {"pseudo_samples.json", "record.json", "workspace.html"}
    assert holding(workspace, demo["home"].train[0].text) == shown


def test_logged_models_hold_no_rows(command, own, workspace, tiny):
    line = ["--data", "bank.csv", "--methods", "modular,l-dnnc", "--orders", 1, "--seeds", 1]
    line += [f"--set={s}" for s in (f"backbone={tiny('bert')}", "effort=0", "min_steps=1")]
    assert "l-dnnc cannot answer without your rows" in command("study", *line, "--no-ray")
    [logged] = workspace.folder.glob("artifacts/models/*/artifacts")
    [answer] = mlflow.pyfunc.load_model(logged).predict([{"text": f"{SECRET} 1"}])
    assert answer["intent"].startswith("intent")
    assert holding(workspace, SECRET) == set()


def test_confusions_between_known_intents_are_kept():
    run = record("a", [[50]])
    run.closing.labels = {"a": ["greet", "leave"]}
    run.closing.confusions = {"a": [("greet", "leave", 2), ("greet", SECRET, 1)]}
    expected = [("greet", "leave", 2), ("greet", OTHER_TEXT, 1)]
    assert record_without_text(run).closing.confusions == {"a": expected}
