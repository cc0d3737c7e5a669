"""The resources of a stream, and how many streams fit on a machine or a cluster."""

import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestrator.config import JobConfig
from orchestrator.launch import slurm
from orchestrator.launch.channel import Resources
from orchestrator.launch.resources import NodeGroup, allocate, autoscaler_nodes, this_machine
from trainers.errors import InputError

CLUSTER = Path(__file__).parents[3] / "cluster.yaml"
GB = 2**30


@pytest.fixture
def limits(here, monkeypatch):
    """Simulate a machine of 16 cores and 64 GB, whose cgroup files are the given ones."""
    real_open, real_stat = io.open, os.stat

    def moved(path):
        simulated = str(path).startswith(("/sys/fs/cgroup", "/proc/self/cgroup"))
        return f"{here}{path}" if simulated else path

    for name in "builtins.open", "io.open":
        monkeypatch.setattr(name, lambda path, *a, **k: real_open(moved(path), *a, **k))
    monkeypatch.setattr("os.stat", lambda path, **k: real_stat(moved(path), **k))
    monkeypatch.setattr("os.cpu_count", lambda: 16)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(16)), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64 * GB))

    def write(files):
        for name, content in files.items():
            file = Path(moved(str("/sys/fs/cgroup" / Path(name))))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{content}\n")

    return write


def on_cluster(nodes, **options):
    return allocate(JobConfig(address="auto", **options), nodes, single_stream=False)


def test_a_stream_must_fit_on_one_node():
    nodes = [NodeGroup(0, 0), NodeGroup(8, 2, number=3), NodeGroup(16, 0)]
    assert on_cluster(nodes) == (Resources(1, 1), 6)
    assert on_cluster(nodes, gpus_per_stream=0.4) == (Resources(1, 0.4), 12)  # two on each card
    assert on_cluster(nodes, gpus_per_stream=0.1, cpus_per_stream=4)[1] == 6
    assert on_cluster(nodes, gpus_per_stream=0, parallel=99)[1] == 40
    with pytest.raises(InputError, match="16 CPUs and 1 GPUs, which is more than any node"):
        on_cluster(nodes, cpus_per_stream=16)


def test_a_clusters_nodes_run_no_more_streams_than_their_memory_holds():
    nodes = [NodeGroup(8, 0, number=2, memory=7 * GB), NodeGroup(8, 0, memory=GB), NodeGroup(0, 0)]
    assert on_cluster(nodes)[1] == 3 + 3 + 1
    assert on_cluster(nodes, parallel=20)[1] == 20


@pytest.mark.parametrize(
    ("files", "streams"),
    [
        ({"cpu.max": "max 100000", "memory.max": "max"}, 16),
        ({"cpu.max": "300000 100000"}, 3),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ({"memory.max": 9 * GB}, 4),
        ({"memory.max": GB}, 1),
        ({"memory/memory.limit_in_bytes": 6 * GB}, 3),
        ({"/proc/self/cgroup": "0::/job/step", "job/memory.max": 4 * GB}, 2),
        ({"/proc/self/cgroup": "4:memory:/job", "memory/job/memory.limit_in_bytes": 4 * GB}, 2),
    ],
)
def test_a_containers_limits_bound_the_streams_at_once(limits, files, streams):
    limits(files)
    assert allocate(JobConfig(gpus_per_stream=0), this_machine(), single_stream=False)[1] == streams


@pytest.mark.parametrize(
    ("given", "streams"),
    [
        ({"CPUS_ON_NODE": 6}, 6),
        ({"CPUS_ON_NODE": 6, "CPUS_PER_TASK": 3, "MEM_PER_NODE": 0}, 3),
        ({"CPUS_ON_NODE": 6, "MEM_PER_NODE": 4096}, 2),
        ({"CPUS_ON_NODE": 6, "MEM_PER_CPU": 1024}, 3),
        ({"CPUS_ON_NODE": 6, "MEM_PER_GPU": 4096, "GPUS_ON_NODE": 2}, 4),
    ],
)
def test_a_slurm_job_that_no_cgroup_holds_keeps_to_its_share(limits, given, streams):
    os.environ.update({f"SLURM_{name}": str(n) for name, n in (given | {"JOB_ID": 1}).items()})
    os.environ.update(found := slurm.variables())
    assert allocate(JobConfig(gpus_per_stream=0), this_machine(), single_stream=False)[1] == streams
    assert found.get("CUDA_VISIBLE_DEVICES") == (None if "GPUS_ON_NODE" in given else "")


def test_without_ray_a_containers_quota_bounds_the_threads(limits, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    limits({"cpu.max": "300000 100000"})
    config = JobConfig(no_ray=True, gpus_per_stream=0)
    assert allocate(config, this_machine(), single_stream=True) == (Resources(3, 0), 1)


def test_the_autoscalers_nodes_are_read_from_its_process():
    options = ["--gcs-address=127.0.0.1:1", f"--autoscaling-config={CLUSTER}"]
    with subprocess.Popen([sys.executable, "-c", "input()", *options], stdin=subprocess.PIPE) as it:
        found = autoscaler_nodes("127.0.0.1:1"), autoscaler_nodes("127.0.0.1:2")
        it.communicate(b"\n")
    assert found == ([NodeGroup(8, 1, number=8)], [])
