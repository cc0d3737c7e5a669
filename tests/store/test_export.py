import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import everlearn
from everlearn import InputError
from orchestrator.tracking.models import log_model
from orchestrator.tracking.runs import Runs, RunSpec
from orchestrator.tracking.streams import locate
from orchestrator.workspace import Workspace
from trainers.store.export import export_stream
from trainers.store.state import State
from trainers.store.storage import Store
from trainers.store.without_rows import export_without_rows
from trainers.stream.loop import build_method, run_stream
from trainers.stream.record import stream_folder
from trainers.stream.spec import make_spec

QUICK = {
    "modular": {"effort": 0.5},
    "er": {"epochs": 1, "min_steps": 1, "curve_points": 1},
    "ple": {"episodes": 2, "student_episodes": 2},
    "dcl": {"epochs": 1, "min_steps": 1, "latent_dim": 4, "curve_points": 1},
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def finish(workspace, demo, tiny):
    def run(method):
        settings = QUICK[method] | {"backbone": tiny("gpt2" if method in ("dcl", "er") else "bert")}
        spec = make_spec(method, [demo["travel"], demo["home"]], overrides=settings, test=False)
        return run_stream(spec, demo, workspace.store), stream_folder(workspace.store, spec.key)

    return run


@pytest.fixture(scope="module")
def run_id(workspace, finish):
    (record, folder), runs = finish("modular"), Runs(workspace, "job")
    run = runs.open(entry := RunSpec("job", "a run", "run"))
    runs.log(run, tags=locate(workspace.store, record.spec))
    log_model(runs, entry, record, folder)
    return run.id


@pytest.mark.parametrize("name", QUICK)
def test_an_exported_stream_answers_as_it_did_and_learns_on(name, finish, demo, pairs, tmp_path):
    record, folder = finish(name)
    method, texts = build_method(record.spec), [row.text for row in demo["home"].test[:8]]
    method.restore(State.load(folder, record.state_name))
    export_stream(folder, tmp_path)
    model = everlearn.load(tmp_path)
    found = [(answer.task, answer.intent) for answer in model.predict(texts)]
    assert found == [prediction[:2] for prediction in method.serve(texts, None)]
    assert model.tasks["home"] == sorted({intent for _, intent in pairs["home"]})
    threshold = model.manifest.tasks["home"].threshold
    assert threshold == pytest.approx(record.closing.thresholds["home"], abs=1e-4)
    everlearn.learn(tmp_path, pairs["music"], "music")
    assert list(everlearn.load(tmp_path).tasks) == ["travel", "home", "music"]


def test_a_checkpoint_that_was_zeroed_is_not_exported(finish, tmp_path):
    record, folder = finish("modular")
    copy = shutil.copytree(folder.path(""), tmp_path / "stream")
    file = copy / f"{record.state_name}.safetensors"
    file.write_bytes(file.read_bytes()[:-64] + bytes(64))
    with pytest.raises(InputError, match=f"{file} is damaged"):
        export_stream(Store(str(copy)), tmp_path / "model")


def test_tuned_settings_outlast_a_preset(finish, pairs, tmp_path):
    record, folder = finish("modular")
    export_stream(folder, tmp_path)
    everlearn.learn(tmp_path, pairs["music"], "music", preset="small")
    assert everlearn.load(tmp_path).manifest.settings == record.spec.settings


@pytest.mark.parametrize("name", QUICK)
def test_a_model_without_its_rows_answers_alike(name, finish, demo, pairs, tmp_path, content):
    (record, folder), bare = finish(name), tmp_path / "bare"
    assert export_without_rows(record, folder, bare, demo.values())
    export_stream(folder, tmp_path / "whole")
    texts = [text for text, _ in pairs["home"]]
    assert not any(text.encode() in data for text in texts for data in content(bare).values())
    assert everlearn.predict(bare, texts[:5]) == everlearn.predict(tmp_path / "whole", texts[:5])
    if name != "dcl":
        with pytest.raises(InputError, match="only answers"):
            everlearn.learn(bare, pairs["music"], "music")


def test_export_keeps_another_model_unless_told(run_id, workspace, model, monkeypatch):
    with pytest.raises(InputError, match="--replace"):
        everlearn.export(run_id, model, workspace.folder)
    with pytest.raises(InputError, match="Cannot find"):
        everlearn.export("0" * 32, model, workspace.folder, replace=True)
    everlearn.export(run_id, model, workspace.folder, replace=True)
    monkeypatch.setenv("EVERLEARN_WORKSPACE", str(workspace.folder))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    everlearn.export(run_id, model)
    assert list(everlearn.load(model).tasks) == ["travel", "home"]


def test_mlflow_serves_the_logged_model(run_id, workspace, tmp_path):
    assert not list(workspace.folder.rglob("*.pkl"))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", f"runs:/{run_id}/model"]
    command += ["--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"MLFLOW_TRACKING_URI": workspace.tracking_uri, "PATH": path}

    def ask(body):
        headers = {"Content-Type": "application/json"}
        request = Request(
            f"http://127.0.0.1:{port}/invocations", json.dumps(body).encode(), headers
        )
        return json.load(build_opener(ProxyHandler({})).open(request))["predictions"]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server = subprocess.Popen(command, env=variables, cwd=tmp_path, start_new_session=True)
    try:
        while server.poll() is None and not listening():
            time.sleep(0.3)
        rows = [{"text": "lights off"}, {"text": "007", "task": "travel"}]
        served, plain = ask({"dataframe_records": rows}), ask({"inputs": {"text": ["lights off"]}})
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
    everlearn.export(run_id, tmp_path / "model", workspace.folder)
    model = everlearn.load(tmp_path / "model")
    assert served == [model.predict(row["text"], row.get("task")).to_json() for row in rows]
    assert plain == served[:1]
