"""A standing cluster of several nodes, with S3 storage and an MLflow server."""

import json
import os
import signal
from pathlib import Path

import boto3
import pytest

from orchestrator.workspace import Workspace
from tests.methods.conftest import QUICK
from tests.orchestrator import harness
from tests.orchestrator.harness import BIN, DIAL, PLUGINS, alive, check_runs, wait_for
from trainers.store.storage import Store
from trainers.stream.loop import run_stream
from trainers.stream.record import Record, stream_folder

pytestmark = [pytest.mark.ray, pytest.mark.timeout(1500)]


def start_s3(folder):
    return harness.Server(folder, [BIN / "moto_server"])


def make_bucket(server):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    client = boto3.client("s3", "us-east-1", endpoint_url=server.ready().url, **keys)
    client.create_bucket(Bucket="runs")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    s3 = start_s3(folder)
    cluster = harness.Cluster(folder, harness.s3_environment(s3))
    try:
        make_bucket(s3)
        cluster.add_node(num_cpus=0, num_gpus=0)
        cluster.add_node()
        cluster.add_node()
        yield cluster
    finally:
        cluster.process.kill()
        s3.kill()


@pytest.fixture
def job_client(here):
    """Submits to one node: nodes on one machine would unpack a job's files over each other's."""
    cluster, port = harness.Cluster(here), harness.free_port()
    try:
        agent = harness.free_port()  # the other cluster's agents may hold the usual port
        cluster.add_node(
            include_dashboard=True, dashboard_port=port, dashboard_agent_listen_port=agent
        )
        line = [BIN / "ray", "job", "submit", "--address", f"http://127.0.0.1:{port}"]
        yield lambda *more: harness.Process([*line, *more], here, cluster.environment)
    finally:
        cluster.process.kill()


@pytest.fixture
def submit(spawn, cluster):
    def submit(*line, **environment):
        extra = ["--address", cluster.address, "--json"]
        return spawn(*line, *extra, environment=cluster.environment | environment)

    return submit


def test_a_sweep_uses_all_nodes_and_outlasts_the_tracking_server(
    submit, cluster, config, control, here
):
    server = harness.mlflow_server(here, "s3://runs/artifacts", cluster.environment)
    try:
        search = {"skill": {"low": 0.5, "high": 1}}
        options = {
            "orders": 2,
            "trials": 4,
            "final_streams": 1,
            "confirm_orders": 1,
            "confirm_seeds": 1,
        }
        file = config(method=DIAL, search=search, set={"pause": 1}, **options)
        control.close("dial-home")
        places = ["--storage", "s3://runs/sweep", "--tracking-uri", server.ready().url]
        sweep = submit("sweep", file, *places)
        control.held(sweep, "dial-home")
        server.kill()
        control.release("dial-home")
        sweep.until(lambda: "does not answer" in sweep.err.read_text(), "the warning")
        server.start()
        server.ready()
        result = sweep.finish()
        assert result["best"]["value"] == 62.5 and len(result["trials"]) == 4

        client = Workspace(here, server=server.url).client()
        runs = check_runs(client)
        tags = [run.data.tags for run in runs.values() if "worker.node" in run.data.tags]
        assert len({each["worker.node"] for each in tags}) == 2
        assert len({each["worker.pid"] for each in tags}) <= 4 < len(tags)  # workers stay warm
        assert {each["worker.gpus"] for each in tags} == {"0", "1"}  # never both
        assert runs["trial 0 o2 s1"].data.metrics["dev/score"] == 62.5
        opened = set()
        for name, run in runs.items():
            assert run.info.artifact_uri.startswith("mlflow-artifacts:")
            for artifact in client.list_artifacts(run.info.run_id):
                if not artifact.is_dir:
                    path = client.download_artifacts(run.info.run_id, artifact.path, str(here))
                    assert Path(path).stat().st_size, (name, artifact.path)
                    opened.add(artifact.path)
        assert {"report.html", "best.yaml", "dev_matrix.svg", "test_matrix.json"} <= opened
    finally:
        server.kill()


def test_what_the_cluster_cannot_do_is_said_before_training(submit, config, control, here):
    elsewhere = start_s3(here)
    try:
        file = config(method=DIAL)
        too_big = submit("run", file, "--cpus-per-stream", 3)
        make_bucket(elsewhere)
        unseen = submit(
            "run", file, "--seed=1", "--storage=s3://runs", AWS_ENDPOINT_URL=elsewhere.url
        )
        too_big.finish(2)
        assert "more than any node that the cluster has or may add" in too_big.err.read_text()
        unseen.finish(2)
        assert "cannot see the storage s3://runs" in unseen.err.read_text()
        assert not control.begun()
    finally:
        elsewhere.kill()


def test_a_gpu_that_its_worker_cannot_use_stops_the_command(submit, tiny, workspace):
    import torch

    if torch.cuda.is_available():
        pytest.skip("the simulated GPU may be a real one here")
    line = ["--methods=frozen", "--benchmark=demo", f"--set=backbone={tiny('bert')}"]
    study = submit("study", *line, "--parallel=1")
    study.finish(2)
    printed = " ".join(study.err.read_text().split())
    assert printed.count("PyTorch cannot use a GPU on") == 1 and "Traceback" not in printed
    assert not list(workspace.folder.rglob("record.json"))


def test_a_ray_job_runs_a_users_method_and_one_that_keeps_dying(job_client, config, control, here):
    project = here / "project"
    (project / "trainers").mkdir(parents=True)
    (project / "trainers" / "__init__.py").write_text("raise SystemExit('the wrong trainers')")
    (project / "mine.py").write_text(f"{PLUGINS.read_text()}\nimport helper\n")
    arms = {"dying": {"method": "mine:dial", "set": {"mishap": "die"}}}
    file = config(methods=["mine.py:knob"], arms=arms, orders=[["travel", "home"]], seeds=1)
    line = [BIN / "everlearn", "study", file, "--gpus-per-stream", 0.5, "--json"]
    (helper := here / "helper").mkdir()
    (helper / "__init__.py").write_text('"""A package that the job sends along."""')
    like_ours = {"env_vars": {"HF_HUB_DISABLE_TELEMETRY": "1"}, "py_modules": [str(helper)]}
    options = ["--working-dir", project, "--runtime-env-json", json.dumps(like_ours)]
    job = job_client(*options, "--", *line, "--workspace", here / "runs")
    assert job.process.wait(600) == 1
    printed = job.out.read_text()
    assert '\n{"run_id"' in printed, printed
    result, _ = json.JSONDecoder().raw_decode(printed, printed.index('\n{"run_id"') + 1)
    assert result["methods"]["knob"]["mean"] == 87.5
    assert "died 3 times on one task" in result["errors"][0]
    assert control.begun() == {"knob travel": 1, "knob home": 1, "dial travel": 1, "dial home": 3}


def test_ple_and_dcl_survive_every_kill(submit, cluster, config, control, workspace, tiny, demo):
    names, order = ("gated-ple", "gated-dcl"), ["travel", "banking", "home", "music"]
    settings = {
        name: QUICK[name] for name in ("episodes", "student_episodes", "epochs", "min_steps")
    }
    settings |= {"gated-dcl.backbone": tiny("gpt2"), "latent_dim": 8, "curve_points": 1}
    methods = [f"{PLUGINS}:{name}" for name in names]
    file = config(methods=methods, set=settings, orders=[order], seeds=1, gpus_per_stream=0)
    gates = {task: [f"{name}-{task}" for name in names] for task in order}
    control.close(*gates["banking"], *gates["home"], *gates["music"])

    first = submit("study", file)
    for worker in control.held(first, *gates["banking"]):
        worker.kill()
    workers = control.held(first, *gates["home"])
    nodes = {next(p for p in worker.parents() if p.name() == "raylet") for worker in workers}
    harness.kill([each for node in nodes for each in (node, *node.children(recursive=True))])
    for _ in nodes:
        cluster.add_node()
    workers = control.held(first, *gates["music"])
    first.process.kill()
    wait_for(lambda: not alive(workers), "the end of the dead command's workers", 120)

    control.close(*gates["music"])
    second = submit("study", file)
    workers = control.held(second, *gates["music"])
    os.killpg(second.process.pid, signal.SIGINT)
    second.finish(130)
    wait_for(lambda: not alive(workers), "the end of the interrupted command's workers", 120)
    check_runs(workspace.client())

    result = submit("study", file).finish()
    times = dict(zip(order, (1, 2, 2, 3), strict=True))
    assert control.begun() == {f"{name} {task}": times[task] for name in names for task in order}
    runs = check_runs(workspace.client())
    assert [run.info.status for run in runs.values()] == ["FINISHED"] * 3

    calm = Store(str(workspace.folder / "calm"))
    for name in names:
        key = runs[f"{name} o1 s0"].data.tags["everlearn.stream"]
        folder = stream_folder(workspace.store, key)
        undisturbed = run_stream(Record.read(folder).spec, demo, calm)
        [run] = result["methods"][name]["runs"]
        assert (run["dev"], run["test"]) == (undisturbed.matrix("dev"), undisturbed.matrix("test"))
        weights = "state-4.safetensors"  # tiny models score alike whatever they learn
        assert folder.read(weights) == stream_folder(calm, key).read(weights)
        assert [file for file in folder.names() if file.endswith("safetensors")] == [weights]
