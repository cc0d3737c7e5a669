"""Decides how many CPUs and GPUs each stream gets, and how many streams run at once."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

from orchestrator.config import JobConfig
from orchestrator.launch.channel import Resources
from orchestrator.launch.memory import memory_limit
from trainers.errors import InputError
from trainers.models.gpus import require, usable

MAX_CPUS, MAX_SLOTS = 8, 32
ON_HEAD = {"node:__internal_head__": 0.001}
"""The Ray resource request that places a task or an actor on the head node."""
STREAM_BYTES = 2 * 2**30
"""The memory to allow for a stream, including its Ray processes."""


class Nodes(NamedTuple):
    """A `number` of identical nodes, and the resources of each."""

    cpus: float
    gpus: float
    number: int = 1
    memory: float = math.inf
    """The memory of each node in bytes, or infinity if Ray does not report it."""


def this_machine() -> list[Nodes]:
    """This machine's resources. joblib's count of cores respects a container's quota, the CPU
    affinity and `slurm.variables`.
    """
    import joblib

    return [Nodes(joblib.cpu_count(), len(usable()))]


def cluster() -> list[Nodes]:
    """The nodes that the autoscaler may start, if there is one, and the others that are up."""
    import ray

    ask = ray.remote(num_cpus=0, resources=ON_HEAD)(autoscaler_nodes)
    found = ray.get(ask.remote(ray.get_runtime_context().gcs_address))
    shapes = {nodes[:2] for nodes in found}
    return found + [node for node in running_nodes() if node[:2] not in shapes]


def autoscaler_nodes(address: str) -> list[Nodes]:
    """The nodes that the autoscaler may start.

    Ray does not publish these limits, so this runs on the head and reads the autoscaler's config
    file.
    """
    for process in psutil.process_iter(["cmdline"]):
        options = dict(part.partition("=")[::2] for part in process.info["cmdline"] or ())
        port = options.get("--gcs-address", "").rpartition(":")[2]
        if "--autoscaling-config" in options and port == address.rpartition(":")[2]:
            config = yaml.safe_load(Path(options["--autoscaling-config"]).expanduser().read_bytes())
            most = config.get("max_workers", MAX_SLOTS)
            return [
                _nodes(kind.get("resources", {}), number)
                for name, kind in config["available_node_types"].items()
                if name != config["head_node_type"]
                and (number := min(most, kind.get("max_workers", most)))
            ]
    return []


def running_nodes() -> list[Nodes]:
    import ray

    return [_nodes(node["Resources"], 1) for node in ray.nodes() if node["Alive"]]


def _nodes(resources: Mapping[str, float], number: int) -> Nodes:
    memory = resources.get("memory", math.inf) + resources.get("object_store_memory", 0)
    return Nodes(resources.get("CPU", 0), resources.get("GPU", 0), number, memory)


def allocate(config: JobConfig, nodes: Sequence[Nodes], alone: bool) -> tuple[Resources, int]:
    """Return the resources of each stream, and how many streams to run at once.

    `alone` is true for a job of one stream. The number of threads changes results by rounding, so
    it never depends on how many streams are left.
    """
    gpus = config.gpus_per_stream
    if gpus is None:
        gpus = float(any(kind.gpus for kind in nodes))
    cpus = config.cpus_per_stream or 1
    if alone and not config.cpus_per_stream and not gpus:
        asked = os.environ.get("OMP_NUM_THREADS", "")
        most = int(asked) if asked.isdecimal() else MAX_CPUS
        cpus = max(1, int(min(most, max(kind.cpus for kind in nodes))))
    slots = sum(kind.number * _streams_that_fit(kind, cpus, gpus) for kind in nodes)
    if not slots:
        if gpus and not config.address:
            require()
        has = "; ".join(sorted({f"{kind.cpus:g} CPUs and {kind.gpus:g} GPUs" for kind in nodes}))
        where = "any node that the cluster has or may add" if config.address else "this machine"
        raise InputError(
            f"A stream needs {cpus} CPUs and {gpus:g} GPUs, which is more than {where} can supply "
            f"({has}). Lower --cpus-per-stream or --gpus-per-stream."
        )
    each = Resources(cpus, gpus)
    if config.no_ray or slots == 1:
        return each, 1
    if config.parallel:
        return each, min(slots, config.parallel)
    if not config.address:
        nodes = [kind._replace(memory=memory_limit()) for kind in nodes]
    slots = sum(kind.number * _streams_within_memory(kind, each) for kind in nodes)
    return each, min(MAX_SLOTS, slots)


def _streams_within_memory(kind: Nodes, each: Resources) -> int:
    """How many streams fit on one node, given its memory too.

    `STREAM_BYTES` is only an estimate, so a node with less memory still gets one stream.
    """
    by_memory = max(1, kind.memory / STREAM_BYTES)
    return int(min(_streams_that_fit(kind, each.cpus, each.gpus), by_memory))


def _streams_that_fit(kind: Nodes, cpus: int, gpus: float) -> int:
    """How many streams fit into one node's CPUs and GPUs."""
    by_cpu = int(kind.cpus // cpus)
    return min(by_cpu, int(kind.gpus) * int(1 / gpus + 1e-6)) if gpus else by_cpu
