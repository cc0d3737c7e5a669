"""Commands, clusters and servers as real processes, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from orchestrator.launch.cluster import LOOPBACK_ONLY, RAY_DEFAULTS
from orchestrator.workspace import MLFLOW_DEFAULTS

PLUGINS = Path(__file__).with_name("plugins.py")
DIAL = f"{PLUGINS}:dial"
BIN = Path(sys.executable).parent


def clean_environment():
    """Without the switches that the product must set for itself, or the developer's own servers."""
    own = ("RAY_", "MLFLOW_", "TUNE_", "AWS_", "EVERLEARN_STORAGE", "EVERLEARN_WORKSPACE")
    own += ("SLURM_JOB_", "SLURM_CPUS_", "SLURM_MEM_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)}


def wait_for(condition, what, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Process:
    def __init__(self, command, folder, environment=None, **options):
        stem = folder / f"process-{time.monotonic_ns()}"
        self.out, self.err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = psutil.Popen(
                list(map(str, command)),
                cwd=folder,
                env=clean_environment() | (environment or {}),
                stdout=out,
                stderr=err,
                start_new_session=True,
                # A shell's background job ignores Ctrl-C, and its children would inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **options,
            )

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def until(self, condition, what):
        def check():
            running = self.process.poll() is None
            found = condition()
            assert found or running, f"ended before {what}: {self.err.read_text()}"
            return found

        return wait_for(check, what)

    def finish(self, status=0):
        assert self.process.wait(500) == status, self.err.read_text()
        return json.loads(self.out.read_text() or "null")

    def kill(self):
        kill(self.family())
        self.process.wait()


class Control:
    """The test's side of the gates in `plugins.py`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "log").touch()

    def close(self, *places):
        for place in places:
            (self.folder / f"{place}.gate").touch()

    def held(self, command, *places):
        """The workers at these gates, once they have all arrived."""
        gates = [self.folder / f"{place}.{end}" for place in places for end in ("gate", "taken")]
        command.until(lambda: not any(file.exists() for file in gates), f"workers at {places}")
        return [psutil.Process(int((self.folder / f"{at}.held").read_text())) for at in places]

    def release(self, *places):
        for place in places:
            (self.folder / f"{place}.held").unlink()

    def begun(self):
        return Counter((self.folder / "log").read_text().splitlines())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, folder, command, environment=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = [*command, "--host", "127.0.0.1", "--port", self.port], folder, environment
        self.start()

    def start(self):
        self.process = Process(*self.arguments)

    def ready(self):
        self.process.until(lambda: answers(self.port), "the server's start")
        return self

    def kill(self):
        self.process.kill()
        wait_for(lambda: not answers(self.port), "the server's end")


def s3_environment(server):
    return {
        "AWS_ENDPOINT_URL": server.url,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def mlflow_server(folder, artifacts, environment):
    command = [BIN / "mlflow", "server", "--workers", "1", "--artifacts-destination", artifacts]
    command += ["--backend-store-uri", f"sqlite:///{folder}/server.db"]
    quiet = MLFLOW_DEFAULTS | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return Server(folder, command, environment | quiet)


NODES = """
import json, sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for line in sys.stdin:
    cluster.add_node(object_store_memory=100 * 2**20, **json.loads(line))
    print(cluster.address, flush=True)
"""


class Cluster:
    """Ray nodes on this machine. The first is the head."""

    def __init__(self, folder, environment=None):
        (folder / "ray_bootstrap_config.yaml").write_text("{}")  # no search for a cloud
        token = {"RAY_AUTH_TOKEN": os.urandom(16).hex()}
        self.environment = (environment or {}) | LOOPBACK_ONLY | token
        own = self.environment | RAY_DEFAULTS | {"HOME": str(folder), "SIMULATED_GPUS": "1"}
        del own["RAY_ENABLE_AUTO_CONNECT"]
        self.process = Process([sys.executable, "-c", NODES], folder, own, stdin=subprocess.PIPE)
        self.nodes = 0

    def add_node(self, **options):
        """By default with two CPUs and two simulated GPUs."""
        node = {"num_cpus": 2, "num_gpus": 2, "include_dashboard": False, **options}
        self.process.process.stdin.write(json.dumps(node).encode() + b"\n")
        self.process.process.stdin.flush()
        started = lambda: self.process.out.read_text().split()[self.nodes :]  # noqa: E731
        [self.address] = self.process.until(started, "a node's start")
        self.nodes += 1


def all_runs(client):
    experiment = client.get_experiment_by_name("everlearn")
    return client.search_runs([experiment.experiment_id])


def check_runs(client):
    """MLflow's runs by name, after checking that none is open and that nothing is there twice."""
    runs = all_runs(client)
    assert "RUNNING" not in {run.info.status for run in runs}
    places = [(run.data.tags.get("mlflow.parentRunId"), run.info.run_name) for run in runs]
    assert len(set(places)) == len(places)
    for run in runs:
        for name in run.data.metrics:
            steps = [point.step for point in client.get_metric_history(run.info.run_id, name)]
            assert len(set(steps)) == len(steps), (run.info.run_name, name)
    return {run.info.run_name: run for run in runs}
