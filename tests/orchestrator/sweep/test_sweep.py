"""Sweeps in this process: the same search, trials and launcher as on Ray."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.jobs import Trial, read_jobs
from orchestrator.sweep import objective, race
from orchestrator.sweep.command import TESTED_BEFORE
from orchestrator.sweep.final import DEFAULTS_WON
from orchestrator.sweep.search import share_slots
from tests.orchestrator.harness import DIAL, PLUGINS, check_runs
from trainers.store.folder import Folder
from trainers.stream.record import Record, Stage, stream_folder
from trainers.stream.spec import StreamSpec

QUICK = ("--no-ray", "--json")
SMALL = {"method": DIAL, "tasks": ["travel", "home"], "orders": 1, "confirm_orders": 0}
SMALL["final_streams"] = 0


def has_state(workspace, key):
    return any(name.startswith("state-") for name in stream_folder(workspace.store, key).names())


def test_pruning_saves_work_and_the_winner_is_confirmed(command, config, control, workspace):
    search = {"skill": {"low": 0.5, "high": 1}}
    file = config(method=DIAL, search=search, orders=2, confirm_orders=1, final_streams=0)
    result = command("sweep", file, "--trials", 7, *QUICK)
    [job] = read_jobs(workspace.store)
    pruned = [trial for trial in job.sweep.trials if trial.state == "pruned"]
    learned = [trial.progress[-1][0] for trial in pruned]
    assert min(learned) == 4  # after the first of two streams
    assert result["best"]["value"] == 62.5
    assert result["best"]["params"] == {"skill": 1}
    assert all(result["trials"][trial.number]["value"] is None for trial in pruned)
    confirmation = 4  # the best is the defaults, so one stream serves for both
    assert control.begun().total() == sum(learned) + 8 * (7 - len(pruned)) + confirmation

    for trial in job.sweep.trials:
        records = [Record.read(stream_folder(workspace.store, key)) for key in trial.streams]
        assert not any(stage.test for record in records if record for stage in record.stages)
        kept = [has_state(workspace, key) for key in trial.streams]
        assert kept == [trial.number == job.sweep.best] * 2
    searched = [Record.read(stream_folder(workspace.store, k)) for k in job.sweep.trials[0].streams]
    assert [record.spec.seed for record in searched] == [0, 1]
    [fresh] = result["confirmation"]["methods"]["best"]["runs"]
    assert fresh["seed"] == 2 and fresh["tasks"] not in [list(r.spec.order) for r in searched]

    runs = check_runs(workspace.client())
    trial, stream = (runs[f"trial {pruned[0].number}{at}"] for at in ("", " o1 s0"))
    assert (trial.info.status, trial.data.tags["state"]) == ("KILLED", "pruned")
    assert stream.data.tags["mlflow.parentRunId"] == trial.info.run_id
    assert trial.data.tags["mlflow.parentRunId"] == result["run_id"]
    assert command("sweep", file, "--trials", 7, *QUICK) == result
    assert check_runs(workspace.client()).keys() == runs.keys()
    assert command("run", result["best"]["config"], *QUICK)["metrics"]["score"] == 62.5


def test_the_worst_order_is_not_pruned_by_the_mean(command, config):
    search = {"skill": {"low": 0.5, "high": 1}}
    file = config(method=DIAL, search=search, orders=2, confirm_orders=0, final_streams=0)
    result = command("sweep", file, "--trials", 4, "--objective", "worst", *QUICK)
    assert {trial["state"] for trial in result["trials"]} == {"complete"}


def test_a_lucky_leader_loses_the_final_to_the_defaults(command, config, control, workspace):
    options = SMALL | {"orders": 2, "final_streams": 2}
    line = ("sweep", config(search={"luck": [0.25]}, set={"decay": 0.5}, **options), *QUICK)
    result = command(*line, "--trials", 1)
    assert result["trials"][0]["value"] == 75
    assert result["final"] == [{"trial": 0, "value": 25}, {"trial": None, "value": 50}]
    assert result["defaults_won"] and result["notes"] == [DEFAULTS_WON]
    assert (result["best"]["number"], result["best"]["params"]) == (None, {})
    assert command("run", result["best"]["config"], *QUICK)["metrics"]["score"] == 50
    command("export", result["run_id"], "model")
    assert Folder("model").manifest().settings["luck"] == 0

    begun, runs = control.begun(), check_runs(workspace.client())
    assert runs["final of the defaults"].data.metrics["dev/score"] == 50
    assert command(*line, "--trials", 1) == result and control.begun() == begun
    assert "The defaults are the best" in command(*line[:-1], "--trials", 1)


def test_the_runner_up_wins_the_final_and_is_confirmed_on_fresh_streams(command, config):
    search = {"luck": [0, 0.25], "decay": [0]}
    file = config(method=DIAL, search=search, set={"skill": 0.75}, orders=2, final_streams=3)
    result = command("sweep", file, "--trials", 4, "--no-prune", *QUICK)
    assert max(result["trials"], key=lambda trial: trial["value"])["params"]["luck"] == 0.25
    assert result["best"]["params"] == {"luck": 0, "decay": 0} and not result["defaults_won"]
    runs = result["confirmation"]["methods"]["best"]["runs"]
    assert [run["seed"] for run in runs] == list(range(5, 13))
    assert len({tuple(run["tasks"]) for run in runs}) == 8 and result["notes"] == []


def test_failed_trials_are_recorded_and_the_sweep_goes_on(command, config, workspace):
    file = config(search={"mishap": ["none", "raise", "nan", "memory"]}, **SMALL)
    result = command("sweep", file, "--trials", 8, *QUICK)
    errors = {each["params"]["mishap"]: each["error"] for each in result["trials"]}
    assert errors["none"] is None and "as arranged" in errors["raise"]
    assert "not finite" in errors["nan"] and "MemoryError" in errors["memory"]
    assert result["best"]["params"] == {"mishap": "none"}
    runs = check_runs(workspace.client())
    for each in result["trials"]:
        expected = "FAILED" if each["error"] else "FINISHED"
        assert runs[f"trial {each['number']}"].info.status == expected


def test_a_sweep_without_a_finished_trial_exits_1(command, config):
    file = config(search={"size": [1, 2]}, set={"mishap": "raise"}, **SMALL)
    result = command("sweep", file, "--trials", 1, *QUICK, status=1)
    assert result["best"] is None and "as arranged" in result["errors"][0]


def test_trials_that_an_outage_ended_are_run_again(command, config, control, workspace):
    file = config(search={"mishap": ["none", "raise"]}, **SMALL)
    line, away = ("sweep", file, "--trials", 4, *QUICK), control.folder.with_name("away")
    control.folder.rename(away)
    failed = command(*line, status=1)["trials"]
    away.rename(control.folder)
    again = command(*line)
    assert [each["params"] for each in again["trials"]] == [each["params"] for each in failed]
    assert {each["error"] for each in again["trials"]} == {None, "RuntimeError: as arranged"}
    assert "error" not in check_runs(workspace.client())["trial 0"].data.tags
    begun = control.begun()
    assert command(*line) == again and control.begun() == begun


def test_an_outage_in_the_final_chooses_no_winner(command, config, control, workspace):
    search, small = {"decay": [0]}, {"tasks": "travel,home", "orders": 1, "confirm_orders": 1}
    file = config(method=DIAL, search=search, final_streams=1, **small)
    line, away = ("sweep", file, "--trials", 1, *QUICK), control.folder.with_name("away")
    command(*line, "--final-streams", 0, "--confirm-orders", 0, "--name", "only the race")
    control.folder.rename(away)
    assert "has no winner yet" in command(*line[:-1], status=1)
    assert not any(job.tested for job in read_jobs(workspace.store))
    away.rename(control.folder)
    again = command(*line)
    assert again["best"]["params"] == {"decay": 0} and not again["defaults_won"]
    check_runs(workspace.client())


def test_a_finalist_that_refuses_its_input_loses(command, config):
    file = config(search={"mishap": ["refuse"]}, **SMALL | {"orders": 1, "final_streams": 1})
    result = command("sweep", file, "--trials", 1, *QUICK, status=1)
    assert result["defaults_won"] and "will not do" in result["errors"][0]


def test_a_sweep_goes_on_from_its_storage_when_the_workspace_is_lost(command, config, control):
    line = ("sweep", config(search={"skill": {"low": 0.5, "high": 1}}, **SMALL), *QUICK)
    first = command(*line, "--trials", 3, "--storage", "shared", "--workspace", "lost")
    begun = control.begun().total()
    second = command(*line, "--trials", 1, "--storage", "shared")
    assert second["trials"] == first["trials"] and control.begun().total() == begun


def test_fresh_holds_when_the_workspace_is_lost(command, config):
    line = ("sweep", config(search={"skill": {"low": 0.5, "high": 1}}, **SMALL), *QUICK)
    line += ("--storage", "shared")
    command(*line, "--trials", 2, "--workspace", "lost")
    command(*line, "--trials", 1, "--workspace", "lost", "--fresh")
    assert len(command(*line, "--trials", 1)["trials"]) == 1


def test_a_winner_that_lost_an_earlier_sweep_is_trained_again(command, config, control):
    first = command("sweep", config(search={"skill": [0.5, 1]}, **SMALL), "--trials", 2, *QUICK)
    assert {trial["params"]["skill"] for trial in first["trials"]} == {1, 0.5}
    line = ("sweep", config(search={"skill": [0.5]}, **SMALL), "--trials", 1, *QUICK)
    command("export", command(*line)["run_id"], "model")
    assert Folder("model").manifest().settings["skill"] == 0.5
    begun = control.begun()
    command(*line)
    assert control.begun() == begun


def test_what_only_losers_trained_leaves_the_cache(command, here, tiny, workspace):
    fixed = {"backbone": tiny("bert"), "episodes": 1, "student_episodes": 1}
    search = {"learning_rate": {"low": 1e-4, "high": 1e-2}}
    space = SMALL | {"method": "ple", "benchmark": "demo", "set": fixed, "search": search}
    (here / "space.yaml").write_text(json.dumps(space))
    command("sweep", "space.yaml", "--trials", 3, *QUICK)
    assert len(list(workspace.folder.glob("cache/*/teacher-*.safetensors"))) == len(SMALL["tasks"])


def test_budgets_grow_and_draw_the_same_trials(command, config):
    file = config(search={"skill": {"low": 0.5, "high": 1}}, **SMALL)
    timed = command("sweep", file, "--minutes", 1e-6, *QUICK)
    assert len(timed["trials"]) == 1
    grown = command("sweep", file, "--trials", 3, *QUICK)
    straight = command("sweep", file, "--trials", 3, "--fresh", *QUICK)
    assert timed["run_id"] == grown["run_id"] != straight["run_id"]
    assert grown["trials"] == straight["trials"]


def test_a_sweep_remembers_its_looks_at_test_and_exports_its_winner(
    command, config, workspace, monkeypatch
):
    file = config(search={"decay": [0, 0.125]}, **SMALL)

    def sweep(trials, confirm_orders):
        sizes = "--trials", trials, "--confirm-orders", confirm_orders, "--confirm-seeds", 1
        return command("sweep", file, *sizes, *QUICK), *read_jobs(workspace.store)

    _, confirmed = sweep(1, 1)
    _, skipped = sweep(1, 0)
    assert skipped.arms == confirmed.arms != {}
    with monkeypatch.context() as patch:  # the new leader has no test score until it is confirmed
        patch.setattr("orchestrator.sweep.command._confirm", lambda *_: 1 / 0)
        command("sweep", file, "--trials", 4, *QUICK, status=1)
    assert read_jobs(workspace.store)[0].arms == {}
    grown, job = sweep(4, 0)
    assert grown["best"]["params"] == {"decay": 0}
    assert (job.arms, grown["notes"]) == ({}, [TESTED_BEFORE])
    command("export", grown["run_id"], "model")
    assert Folder("model").manifest().settings["decay"] == 0


@pytest.mark.parametrize(
    ("values", "message"), [(["none", "rase"], "Did you mean 'raise'"), ([], "at least one value")]
)
def test_a_condition_that_cannot_hold_is_refused(command, config, values, message):
    file = config(search={"size": {"choices": [1, 2], "when": {"mishap": values}}}, **SMALL)
    assert message in command("sweep", file, "--dry-run", status=2)


def test_the_method_is_searched_for_a_pareto_front(command, config):
    search = {"size": [1, 2], "knob.clicks": [1, 2]}
    search |= {"skill": {"choices": [0.5], "when": {"size": 1}}}
    file = config(search=search, **SMALL | {"method": [DIAL, f"{PLUGINS}:knob"]})
    result = command("sweep", file, "--trials", 6, "--objective", "size", *QUICK)
    for trial in result["trials"]:
        params = trial["params"]
        assert ("knob.clicks" in params) == (params["method"] == "knob")
        assert trial["values"] == {1: [37.5, 1], 2: [87.5, 2]}[params["size"]]
    assert result["pareto"] == list(range(6))
    assert result["best"]["values"] == [87.5, 2]


def record(order, *scores):
    plain = {"settings": {}, "target": "intent", "data": {}, "revision": "", "code": ""}
    spec = StreamSpec(method="m", order=tuple(order), seed=0, test=False, **plain)
    stages = [
        Stage(task=order[n], dev={task: {"score": y, "macro_f1": y} for task in order[: n + 1]})
        for n, y in enumerate(scores)
    ]
    return Record(spec=spec, stages=stages)


def test_the_worst_order_is_taken_after_averaging_seeds():
    records = [
        record("ab", 90, 80),
        record("ab", 90, 40),
        record("ba", 70, 50),
        record("ba", 70, 60),
    ]
    assert objective.values("worst", records) == [55]
    assert objective.values("forgetting", records) == [57.5, 22.5]
    assert objective.progress("mean", [records[0], record("ba", 70)]) == [(1, 90), (2, 80), (3, 75)]


def test_a_trial_is_paired_with_its_rival_at_the_steps_that_both_reached():
    own, rival = [record("ab", 9, 8), record("ba", 7)], [record("ab", 6, 5), record("ba", 4, 3)]
    assert race.paired_scores(own, rival) == ([8, 8, 7], [5, 5, 4])
    assert race.paired_scores(rival, own) == ([5, 5, 4], [8, 8, 7])


@given(st.lists(st.floats(20, 80), min_size=8, max_size=12))
def test_clear_losers_are_beaten_and_close_ones_go_on(rival):
    def shifted(*gaps):
        return [y + gaps[n % len(gaps)] * (1 + n / 99) for n, y in enumerate(rival)]

    assert race.is_beaten(shifted(-5), rival)
    assert not race.is_beaten(shifted(-2, 2), rival)
    assert not race.is_beaten(shifted(-5)[:2], rival[:2])


def test_until_a_trial_is_complete_the_leader_is_the_best_that_came_as_far():
    def trial(number, *progress, state="running"):
        points = list(enumerate(progress, 1))
        return Trial(number=number, state=state, progress=points, values=progress[-1:])

    trials = [trial(0, 9, 9), trial(1, 5, 4, 3), trial(2, 9), trial(3, 4, 5)]
    assert race.leader(trials[0], trials).number == 3
    assert race.leader(trials[1], trials) is None
    assert race.leader(trials[0], [*trials, trial(4, 1, 1, 1, state="complete")]).number == 4


@given(st.integers(1, 64), st.integers(1, 200), st.integers(1, 30))
def test_no_stream_waits_for_a_slot(slots, trials, streams):
    at_once, max_streams = share_slots(slots, trials, streams)
    assert 1 <= at_once <= trials and 1 <= max_streams <= streams
    assert min(slots, trials * streams) / 2 <= at_once * max_streams <= slots
