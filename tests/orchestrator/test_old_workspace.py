"""Every version must open the workspaces in `samples/`. A new format adds an archive there.

Format 1's holds a `frozen` run and a two-trial sweep of `max_tokens`, on three demo tasks with a
random BERT of width 8. Its backbone, caches and logged models are left out.
"""

import json
import tarfile
from pathlib import Path

import pytest

import everlearn
from orchestrator.jobs import Sweep, read_jobs
from orchestrator.sweep.optuna_study import OptunaStudy
from orchestrator.tracking.overview import LISTED, PLACE, opening_address
from orchestrator.workspace import Workspace
from tests.model_fixtures import SAMPLES
from tests.orchestrator.harness import check_runs
from trainers.store.state import State
from trainers.stream.record import Record, stream_folder
from trainers.stream.spec import StreamSpec

ARCHIVE = SAMPLES / "format-1.tar.xz"
MATRIX = [[37.5, None, None], [37.5, 31.25, None], [37.5, 31.25, 31.25]]


@pytest.fixture
def old(here):
    folder = here / "100% é moved"
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return Workspace(folder / "everlearn-runs")


def test_its_jobs_records_and_checkpoints_are_read(old):
    sweep, run = read_jobs(old.store)
    [record] = run.records(old.store)["frozen"]
    assert record.spec.order == ("travel", "banking", "home")
    assert record.matrix("test") == MATRIX
    assert record.metrics("test")["score"] == pytest.approx(100 / 3)
    state = State.load(stream_folder(old.store, run.arms["frozen"][0]), record.state_name)
    assert state.tensors and set(state.data["intents"]) == set(record.spec.order)

    confirmed = sweep.records(old.store)
    assert {arm: len(records) for arm, records in confirmed.items()} == {"best": 1, "defaults": 1}
    for trial in sweep.sweep.trials:
        searched = Record.read(stream_folder(old.store, trial.streams[0]))
        assert trial.values == [pytest.approx(searched.metrics("dev")["score"])]


def test_its_records_keep_their_keys_when_specs_gain_a_field(old):
    class LaterSpec(StreamSpec):
        precision: str = "float32"

    class LaterRecord(Record):
        spec: LaterSpec

    keys = (old.store / "streams").names()
    records = [LaterRecord.read(stream_folder(old.store, key)) for key in keys]
    assert [record.key for record in records] == keys != []
    assert all(record.spec.key != record.key for record in records)


def test_its_optuna_study_opens(old):
    [file], sweep = old.folder.glob("sweeps/*/optuna.db"), Sweep()
    OptunaStudy(file, None, sweep, 0)
    assert [(trial.state, trial.params) for trial in sweep.trials] == [
        ("complete", {"max_tokens": 41}),
        ("complete", {"max_tokens": 51}),
    ]
    assert sweep.best == 0


def test_it_is_reported_and_mlflow_finds_its_files_in_the_new_place(old, command, here):
    written = command("report", "--workspace", old.folder, "--tables", "tables", "--json")
    page = Path(written["report"]).read_text("utf-8")
    assert "frozen on demo, seed 0" in page and "sweep of lengths on demo" in page
    assert len((here / "tables" / "runs.csv").read_text("utf-8").splitlines()) == 1 + 3

    client = old.client()
    runs = check_runs(client)
    run, sweep = runs["frozen on demo, seed 0"], runs["sweep of lengths on demo"]
    assert len(runs) == 8 and run.data.metrics["score"] == pytest.approx(100 / 3)
    assert runs["trial 1"].data.tags["mlflow.parentRunId"] == sweep.info.run_id
    table = json.loads(
        Path(client.download_artifacts(run.info.run_id, "test_matrix.json")).read_text()
    )
    assert [row[1:] for row in table["data"]] == MATRIX
    assert (old.folder / "artifacts" / sweep.info.run_id / "artifacts" / "workspace.html").exists()
    models = client.search_logged_models([run.info.experiment_id])
    assert [model.artifact_location.startswith(old.artifacts) for model in models] == [True, True]
    opening_address(client)
    listed = client.search_runs([run.info.experiment_id], LISTED, order_by=[f"tags.`{PLACE}`"])
    names = [each.info.run_name for each in listed]
    assert (names[0], names[1], names[-1]) == (sweep.info.run_name, "trial 0", run.info.run_name)
    assert sorted(path.name for path in here.iterdir()) == [old.folder.parent.name, "tables"]


def test_its_jobs_are_listed_and_its_streams_are_rows(old, command):
    jobs = command("status", "--workspace", old.folder, "--json")["jobs"]
    assert [(job["kind"], job["state"]) for job in jobs] == [("sweep", "done"), ("run", "done")]
    assert everlearn.results(old.folder).score[0] == pytest.approx(100 / 3)


def test_format_2_with_a_tuned_study_opens(here, command):
    with tarfile.open(SAMPLES / "format-2.tar.xz") as archive:
        archive.extractall(here, filter="data")
    tested = everlearn.results().dropna(subset="score")
    assert dict(zip(tested.method, tested.score, strict=True)) == {"frozen": 12.5, "slda": 21.875}
    assert command("status", "--json")["jobs"][0]["progress"] == "2 of 2 trials, 2 of 2 streams"
    assert "shrinkage" in Path(command("report", "--json")["report"]).read_text("utf-8")
    assert "slda o1 s0" in check_runs(Workspace(here / "everlearn-runs").client())
