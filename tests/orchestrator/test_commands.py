"""`run`, `study`, `data`, `methods` and `report`, in this process."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.jobs import read_jobs
from tests.orchestrator.harness import DIAL, PLUGINS, all_runs, check_runs

QUICK = ("--no-ray", "--json")
PAIR = {"tasks": ["travel", "home"]}


def test_help_imports_nothing_heavy():
    code = "import sys, everlearn.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "typer" in loaded.split()
    assert not {"torch", "ray", "mlflow", "optuna", "pyarrow", "numpy"} & set(loaded.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --method pel", "Did you mean 'ple'"),
        ("run --order travel,bankng", "Did you mean 'banking'"),
        ("run --set prefix_lenght=3", "Did you mean 'prefix_length'"),
        ("run --set prefix_length=-1", "greater than or equal to 0"),
        ("run --set prefix_length", "key=value"),
        ("run --preset smal", "Did you mean 'small'"),
        ("run --protocol clas", "Did you mean 'class'"),
        ("study --methods frozen,sc --protocol class", "sc needs each utterance's task"),
        ("run --seed x", "valid integer"),
        ("run --gpus-per-stream 2", "one GPU"),
        ("run --cpus-per-stream 9999", "more than this machine can supply"),
        ("run --address ray://127.0.0.1:1", "ray job submit"),
        ("run --tracking-uri mlruns", "must be a URL"),
        ("run --storage s3://key:secret@bucket", "credentials"),
        ("run --storage s4://bucket --dry-run", "a folder or an s3:// address"),
        ("run missing.yaml", "no config file"),
        ("study", "--methods"),
        ("study --methods ple,PLE", "named twice"),
        ("study --methods ple,frozen --set latent_dim=3", "Unknown setting 'latent_dim'"),
        ("study --methods ple --set frozen.max_tokens=9", "Did you mean 'ple.max_tokens'"),
        ("study --methods ple --orders 0", "from 1 to"),
        ("study --methods ple --orders paper", "no published orders"),
        ("study --methods ple --orders travel,home;home,music", "same tasks"),
        ("study --methods ple --seeds 1,1", "different seeds"),
        ("sweep pel", "Did you mean 'ple'"),
        ("sweep ple --objective best", "Choose from: mean, worst"),
        ("sweep ple --method frozen", "Unknown setting 'prefix_length'"),
    ],
)
def test_bad_input_exits_2_before_anything_starts(command, tiny, workspace, line, message):
    common = ["--benchmark", "demo", "--set", f"backbone={tiny('bert')}"]
    assert message in command(*line.split(), *common, status=2)
    assert not workspace.database.exists()


@pytest.mark.parametrize("text", ["name: 2025-13-45", "set: " + "[" * 5000], ids=["date", "depth"])
def test_an_unreadable_config_exits_2(command, here, text):
    (here / "bad.yaml").write_text(text)
    assert "Cannot read bad.yaml" in command("run", "bad.yaml", status=2)


def test_a_run_is_logged_once_and_reused(command, config, control, workspace):
    file = config(method=DIAL)
    first = command("run", file, "--order", "Music,travel,home", *QUICK)
    assert first["tasks"] == ["music", "travel", "home"]
    assert first["test"] == [[100, None, None], [87.5, 87.5, None], [75, 75, 75]]
    assert first["metrics"]["forgetting"] == 18.75
    assert command("run", file, "--order", "music,travel,home", *QUICK) == first
    assert set(control.begun().values()) == {1}

    client = workspace.client()
    [run] = check_runs(client).values()
    assert (run.info.run_id, run.info.status) == (first["run_id"], "FINISHED")
    history = client.get_metric_history(run.info.run_id, "test/task/music")
    assert sorted((point.step, point.value) for point in history) == [(1, 100), (2, 87.5), (3, 75)]
    assert (run.data.params["skill"], run.data.metrics["score"]) == ("1.0", 75)
    assert {"data.music", "version.torch", "version.code"} <= set(run.data.tags)
    table = client.load_table(run.info.experiment_id, "test_matrix.json", [run.info.run_id])
    assert table["music"].tolist() == [100, 87.5, 75]
    assert "test_matrix.svg" in [file.path for file in client.list_artifacts(run.info.run_id)]
    assert len(client.get_run(run.info.run_id).outputs.model_outputs) == 1


def test_fresh_starts_a_run_that_can_be_continued(command, config, control):
    file = config(method=DIAL, **PAIR)
    ids = [command("run", file, *extra, *QUICK)["run_id"] for extra in ([], ["--fresh"], [])]
    assert ids[0] != ids[1] == ids[2]
    assert set(control.begun().values()) == {2}


def test_a_failed_stream_exits_1_with_its_cause(command, config, workspace):
    result = command("run", config(method=DIAL, set={"mishap": "raise"}), *QUICK, status=1)
    assert "RuntimeError: as arranged" in result["errors"][0]
    [run] = check_runs(workspace.client()).values()
    assert run.info.status == "FAILED"
    shown = command("run", config(method=DIAL, set={"mishap": "raise"}), "--no-ray", status=1)
    assert "plugins.py" in Path(re.search("Its traceback is in (.+)", shown)[1]).read_text()


def test_a_stream_that_succeeds_next_time_loses_its_error(command, config, control, workspace):
    file, away = config(method=DIAL, **PAIR), control.folder.with_name("away")
    control.folder.rename(away)
    assert "FileNotFoundError" in command("run", file, *QUICK, status=1)["errors"][0]
    away.rename(control.folder)
    command("run", file, *QUICK)
    [run] = check_runs(workspace.client()).values()
    assert run.info.status == "FINISHED" and "error" not in run.data.tags


def test_a_study_is_paired_and_grows(command, config, control, workspace, here):
    arms = {"weak [/b]": {"method": DIAL, "set": {"skill": 0.5}}}
    settings = {"skill": 0.75, "knob.skill": 1, "clicks": 2}
    methods, tasks = [DIAL, f"{PLUGINS}:knob"], "travel,home,music"
    file = config(methods=methods, arms=arms, set=settings, tasks=tasks, seeds=1)
    planned = command("study", file, "--dry-run", "--json")
    assert len(planned["streams"]) == 3 * 6  # all the orders that there are
    assert not workspace.folder.exists()

    small = command("study", file, "--orders", 1, *QUICK)
    assert control.begun().total() == 3 * 3
    large = command("study", file, "--orders", 2, *QUICK)
    assert control.begun().total() == 2 * 3 * 3
    assert large["run_id"] == small["run_id"]
    means = {label: method["mean"] for label, method in large["methods"].items()}
    assert means == {"dial": 50, "knob": 75, "weak [/b]": 25}
    orders = [[run["tasks"] for run in method["runs"]] for method in large["methods"].values()]
    assert orders[0] == orders[1] == orders[2] and orders[0][0] != orders[0][1]

    runs = check_runs(workspace.client())
    second = runs["knob o2 s0"]
    assert second.data.tags["mlflow.parentRunId"] == large["run_id"]
    assert second.info.run_id == large["methods"]["knob"]["runs"][1]["run_id"]
    assert "weak [/b]" in command("study", file, "--orders", 1, "--no-ray")
    [job] = read_jobs(workspace.store)
    assert len(job.arms["dial"]) == 2  # asking for less deletes nothing
    written = command("report", "--tables", "tables", "--json")
    assert "knob" in (workspace.folder / "report.html").read_text()
    assert any(name.endswith(".tex") for name in written["tables"])


def test_mlflow_shows_all_that_a_study_has_run(command, config, workspace):
    file = config(methods=[DIAL], **PAIR)
    command("study", file, "--orders", 2, "--seeds", 1, *QUICK)
    result = command("study", file, "--orders", 1, "--seeds", 2, *QUICK)
    points = workspace.client().get_metric_history(result["run_id"], "dial/mean")
    assert sorted(point.step for point in points) == [0, 1]  # a step for each time that it grew
    [file] = (workspace.folder / "artifacts").rglob("study.json")
    logged = json.loads(file.read_text())
    assert len(logged["methods"]["dial"]["runs"]) == 3 and "subset" not in logged


def test_a_job_that_can_never_start_is_not_kept(command, config, workspace):
    command("run", config(method=DIAL), "--cpus-per-stream", 1000, status=2)
    assert read_jobs(workspace.store) == []


def test_naming_arms_picks_them(command, config):
    arms = {name: {"method": DIAL, "set": {"size": size}} for size, name in enumerate("ABC")}
    file = config(arms=arms, orders=[["home", "music"]], seeds=[7], set={"lc.epochs": 2})
    planned = command("study", file, "--methods", "C,A", "--dry-run", "--json")
    assert [each["name"] for each in planned["streams"]] == ["C o1 s7", "A o1 s7"]


def test_commands_at_once_share_a_new_workspace(spawn, config, control, workspace):
    file = config(method=DIAL, **PAIR)
    commands = [spawn("run", file, "--seed", seed, *QUICK) for seed in (0, 0, 1)]
    first, same, other = (each.finish() for each in commands)
    assert first == same and first["run_id"] != other["run_id"]
    assert set(control.begun().values()) == {2}
    assert len(check_runs(workspace.client())) == 2


def test_a_deleted_experiment_is_left_deleted(command, config, workspace):
    file, client = config(method=DIAL, **PAIR), workspace.client()
    first = command("run", file, *QUICK)
    client.delete_experiment(all_runs(client)[0].info.experiment_id)
    again = command("run", file, *QUICK)
    assert again["run_id"] != first["run_id"]
    assert client.get_run(again["run_id"]).data.metrics["score"] == 87.5


def test_data_reads_several_files_and_keeps_text_as_text(command, here):
    for name in "shop", "bank":
        rows = [{"text": f"[red]\x1b[2J {n // 2}", "intent": f"i{n % 2}"} for n in range(40)]
        (here / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert set(command("data", "--data", "shop.jsonl", "bank.jsonl", "--json")["tasks"]) == {
        "shop",
        "bank",
    }
    shown = command("data", "--data", "shop.jsonl")
    assert "[red]" in shown and "\x1b" not in shown
    assert command("data", "--benchmark", "demo", "--json")["tasks"]["home"]["test"] == 16


def test_methods_lists_sources_and_settings(command):
    ple = command("methods", "--json")["methods"]["ple"]
    assert ple["family"] == "encoder" and "2022" in ple["source"]
    assert "prefix" in ple["settings"]["prefix_length"]["description"].lower()
    assert "kd_alpha" in command("methods")
    assert "generative, for intent or slots" in command("methods", "dcl")
    assert "share of right answers" in command("methods", DIAL)


def test_the_protocol_reaches_studies_sweeps_mlflow_and_the_report(command, tiny, workspace, here):
    data = "--benchmark demo --tasks home --set split_into=2 --protocol class"
    common = [*data.split(), "--set", f"backbone={tiny('bert')}", *QUICK]
    study = command("study", "--methods", "frozen", "--orders", 2, "--seeds", 3, *common)
    assert study["protocol"] == "class" and "assigns different intents" in study["notes"][-1]
    first = study["methods"]["frozen"]["runs"][0]
    assert study["methods"]["frozen"]["seed_variance"] == pytest.approx(0)

    sweep = command("sweep", "slda", "--trials", 1, "--orders", 1, "--confirm-orders", 0, *common)
    again = command("run", sweep["best"]["config"], *QUICK)
    assert again["protocol"] == "class"
    assert sweep["best"]["value"] == pytest.approx(sum(again["dev"][-1]) / 2)

    client = workspace.client()
    assert {run.data.params.get("protocol") for run in all_runs(client)} == {"class", None}
    history = client.get_metric_history(first["run_id"], "test/score")
    assert [point.value for point in history] == first["step_scores"]
    command("report", "--tables", "tables")
    assert "class-incremental: over all rows" in (workspace.folder / "report.html").read_text()
    assert ",class," in (here / "tables" / "runs.csv").read_text()
