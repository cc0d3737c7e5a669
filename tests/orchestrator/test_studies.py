"""Studies that tune, grow, are cut into shards, or are too small."""

import pytest

from orchestrator.jobs import read_jobs
from orchestrator.plan import Planner
from tests.orchestrator.harness import DIAL, PLUGINS, all_runs, check_runs
from trainers.stream.record import Record, stream_folder

QUICK = ("--no-ray", "--json")
KNOB = f"{PLUGINS}:knob"
THREE = {"tasks": "travel,home,music", "orders": 2, "seeds": 1}


def cells(runs):
    return [(tuple(run["tasks"]), run["seed"]) for run in runs]


def test_every_method_is_tuned_on_the_same_other_streams(command, config, control, workspace):
    arms = {"own": {"method": DIAL, "search": {"decay": [0.125, 0.25]}}}
    file = config(methods=[DIAL, KNOB], arms=arms, tune_streams=2, final_streams=1, **THREE)
    result = command("study", file, "--tune", 4, *QUICK)
    tuned = {label: method["tuned"] for label, method in result["methods"].items()}
    assert {label: len(found["trials"]) for label, found in tuned.items()} == {
        "dial": 0,
        "knob": 4,
        "own": 4,
    }
    assert tuned["knob"]["settings"] == {"decay": 0} and tuned["own"]["defaults_won"]
    assert [method["mean"] for method in result["methods"].values()] == [75, 100, 75]

    [job] = read_jobs(workspace.store)
    searched = [
        [Record.read(stream_folder(workspace.store, key)).spec for key in found.trials[0].streams]
        for found in job.tuning.values()
    ]
    first, second = ([(spec.order, spec.seed) for spec in specs] for specs in searched)
    tested = cells(result["methods"]["knob"]["runs"])
    assert first == second and not any(spec.test for spec in searched[0])
    assert all(
        set(a).isdisjoint(b)
        for a, b in zip(zip(*first, strict=True), zip(*tested, strict=True), strict=True)
    )

    runs = check_runs(workspace.client())
    parents = [
        runs[name].data.tags["mlflow.parentRunId"] for name in ("knob trial 1", "tuning of knob")
    ]
    assert parents == [runs["tuning of knob"].info.run_id, result["run_id"]]
    begun = control.begun()
    assert command("study", file, "--tune", 4, *QUICK) == result and control.begun() == begun
    assert cells(command("study", file, *QUICK)["methods"]["knob"]["runs"]) == tested

    command("report")
    page = (workspace.folder / "report.html").read_text()
    assert "Best score against the number of trials" in page and "decay=0" in page


def test_a_winner_that_changes_replaces_the_earlier_ones_test_streams(
    command, config, workspace, monkeypatch
):
    file = config(methods=[KNOB], tune=4, tune_streams=1, final_streams=1, **THREE)
    with monkeypatch.context() as patch:  # as if the trial's final stream had failed
        patch.setattr("orchestrator.sweep.race.winner", lambda *_: None)
        assert command("study", file, *QUICK)["methods"]["knob"]["mean"] == 75
    assert command("study", file, *QUICK)["methods"]["knob"]["mean"] == 100
    [job] = read_jobs(workspace.store)
    assert [run.spec.settings["decay"] for run in job.records(workspace.store)["knob"]] == [0, 0]


@pytest.mark.parametrize(("methods", "warned"), [("hat,adaptercl", False), ("frozen,slda", True)])
def test_orders_count_unless_both_methods_ignore_them(command, tiny, methods, warned):
    backbone = tiny("bert" if warned else "gpt2")
    options = "--benchmark", "demo", "--set", f"backbone={backbone}", "--dry-run", "--json"
    notes = command("study", "--methods", methods, *options)["notes"]
    assert bool(notes) == warned


def test_a_sweeps_winner_can_be_an_arm(command, config):
    small = {"tasks": "travel,home", "orders": 1, "final_streams": 1, "confirm_orders": 0}
    space = config("space", method=DIAL, search={"decay": [0]}, **small)
    best = command("sweep", space, "--trials", 1, *QUICK)["best"]["config"]
    file = config(arms={"again": best}, **THREE)
    result = command("study", file, "--methods", f"{DIAL},{best},again", "--tune", 2, *QUICK)
    means = {label: method["mean"] for label, method in result["methods"].items()}
    assert means == {"dial": 75, "best": 100, "again": 100}


def test_one_name_is_one_study(command, config, workspace, here):
    def study(*more):
        return command("study", config(**THREE), "--name", "mine", *more, *QUICK)["run_id"]

    first = study("--methods", DIAL)
    assert study("--methods", KNOB) == first
    assert study("--methods", DIAL, "--seed", 5) == first
    assert study("--methods", f"{DIAL},{KNOB}", "--orders", "home,music,travel") == first
    [job] = read_jobs(workspace.store)
    streams = sum(map(len, job.arms.values()))
    assert len(check_runs(workspace.client())) == len(all_runs(workspace.client())) == 1 + streams
    command("report", "--tables", "tables")
    assert len((here / "tables" / "runs.csv").read_text().splitlines()) == 1 + streams

    other = study("--methods", DIAL, "--set", "skill=0.5")
    assert other != first and study("--methods", DIAL, "--set", "skill=0.5") == other
    assert sorted(job.name for job in read_jobs(workspace.store)) == ["mine", "mine (2)"]


def test_a_small_study_says_so_first_and_against_needs_fewer_runs(command, config):
    arms = {name: {"method": DIAL, "set": {"size": size}} for size, name in enumerate("abcd")}
    file = config(arms=arms, orders=7, seeds=1)
    [note] = command("study", file, "--dry-run", "--json")["notes"]
    assert "Too few runs for any test" in note and "8 orders" in note
    assert command("study", file, "--against", "c", "--dry-run", "--json")["notes"] == []
    assert "Unknown method 'e'" in command("study", file, "--against", "e", status=2)

    shown = command("study", file, "--against", "c", "--orders", 1, "--no-ray")
    assert "Too few runs" in shown
    result = command("study", file, "--against", "c", "--orders", 1, *QUICK)
    assert [(pair["a"], pair["b"]) for pair in result["comparisons"]] == [
        ("c", "a"),
        ("c", "b"),
        ("c", "d"),
    ]
    extended = command("study", file, "--orders", 1, "--seed", 1, *QUICK)
    assert [pair["a"] for pair in extended["comparisons"]] == ["c"] * 3


def test_shards_share_out_one_grid_and_leave_mlflow_to_the_whole(
    command, config, control, workspace
):
    file = config(methods=[DIAL, KNOB], **THREE | {"orders": 3})
    for shard in "1/2", "2/2":
        before, line = control.begun().total(), ("study", file, "--shard", shard, *QUICK)
        planned = command(*line, "--dry-run")["streams"]
        command(*line)
        done = [stream["tasks_done"] for stream in command(*line, "--dry-run")["streams"]]
        assert len(planned) == 3 and done == [3, 3, 3]
        assert control.begun().total() - before == 3 * 3
    assert not workspace.database.exists()
    result = command("study", file, *QUICK)
    assert control.begun().total() == 6 * 3
    assert [len(method["runs"]) for method in result["methods"].values()] == [3, 3]
    assert len(check_runs(workspace.client())) == 1 + 6
    assert result["run_id"] == read_jobs(workspace.store)[0].run_id


def test_shards_that_start_together_agree_and_lose_nothing(command, config, workspace, monkeypatch):
    """Each of three shards starts while the one before has found its job but planned no stream."""
    file = config(source="same", **THREE)
    later = [("--methods", DIAL, "--set", "skill=0.5"), ("--methods", KNOB)]
    precisions = iter(["bfloat16", "float32", "float32"])
    monkeypatch.setattr("orchestrator.plan.choose_precision", lambda *_: next(precisions))
    grid = Planner.grid

    def interrupted(*arguments, **options):
        if later:
            command("study", file, *later.pop(), "--shard", f"{len(later) + 2}/3", *QUICK)
        return grid(*arguments, **options)

    monkeypatch.setattr(Planner, "grid", interrupted)
    command("study", file, "--methods", DIAL, "--shard", "1/3", *QUICK)
    both, other = sorted(read_jobs(workspace.store), key=lambda job: job.name)
    assert {label: len(keys) for label, keys in both.arms.items()} == {"dial": 2, "knob": 2}
    assert (both.precision, both.earlier_configs[0]["precision"]) == ("bfloat16", "bfloat16")
    assert other.name.endswith("(2)") and set(other.arms["dial"]).isdisjoint(both.arms["dial"])


@pytest.mark.parametrize("more", ["--shard 0/2", "--shard 3", "--shard 1/2 --tune 2"])
def test_bad_shards_are_refused(command, config, more):
    assert "shard" in command("study", config(methods=[DIAL]), *more.split(), status=2).lower()
