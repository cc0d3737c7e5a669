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
from trainers.models.gpus import require_gpu, usable_gpus

MAX_CPUS, MAX_SLOTS = 8, 32
ON_HEAD = {"node:__internal_head__": 0.001}
"""The Ray resource request that places a task or an actor on the head node."""
STREAM_BYTES = 2 * 2**30
"""The memory to allow for a stream, including its Ray processes."""


class NodeGroup(NamedTuple):
    """A `number` of identical nodes, and the resources of each."""

    cpus: float
    gpus: float
    number: int = 1
    memory: float = math.inf
    """The memory of each node in bytes, or infinity if Ray does not report it."""


def this_machine() -> list[NodeGroup]:
    """This machine's resources. joblib's count of cores respects a container's quota, the CPU
    affinity and `slurm.variables`.
    """
    import joblib

    return [NodeGroup(joblib.cpu_count(), len(usable_gpus()))]


def cluster() -> list[NodeGroup]:
    """The nodes that the autoscaler may start, if there is one, and the others that are up."""
    import ray

    ask = ray.remote(num_cpus=0, resources=ON_HEAD)(autoscaler_nodes)
    found = ray.get(ask.remote(ray.get_runtime_context().gcs_address))
    shapes = {(group.cpus, group.gpus) for group in found}
    return found + [node for node in running_nodes() if (node.cpus, node.gpus) not in shapes]


def autoscaler_nodes(address: str) -> list[NodeGroup]:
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
                _nodes(group.get("resources", {}), number)
                for name, group in config["available_node_types"].items()
                if name != config["head_node_type"]
                and (number := min(most, group.get("max_workers", most)))
            ]
    return []


def running_nodes() -> list[NodeGroup]:
    import ray

    return [_nodes(node["Resources"], 1) for node in ray.nodes() if node["Alive"]]


def _nodes(resources: Mapping[str, float], number: int) -> NodeGroup:
    memory = resources.get("memory", math.inf) + resources.get("object_store_memory", 0)
    return NodeGroup(resources.get("CPU", 0), resources.get("GPU", 0), number, memory)


def allocate(
    config: JobConfig, nodes: Sequence[NodeGroup], single_stream: bool
) -> tuple[Resources, int]:
    """Return the resources of each stream, and how many streams to run at once.

    `single_stream` is true for a job of one stream. The number of threads changes results by
    rounding, so it never depends on how many streams are left.
    """
    gpus = config.gpus_per_stream
    if gpus is None:
        gpus = float(any(group.gpus for group in nodes))
    cpus = config.cpus_per_stream or 1
    if single_stream and not config.cpus_per_stream and not gpus:
        asked = os.environ.get("OMP_NUM_THREADS", "")
        most = int(asked) if asked.isdecimal() else MAX_CPUS
        cpus = max(1, int(min(most, max(group.cpus for group in nodes))))
    workers = sum(group.number * _streams_that_fit(group, cpus, gpus) for group in nodes)
    if not workers:
        if gpus and not config.address:
            require_gpu()
        has = "; ".join(sorted({f"{group.cpus:g} CPUs and {group.gpus:g} GPUs" for group in nodes}))
        where = "any node that the cluster has or may add" if config.address else "this machine"
        raise InputError(
            f"A stream needs {cpus} CPUs and {gpus:g} GPUs, which is more than {where} can supply "
            f"({has}). Lower --cpus-per-stream or --gpus-per-stream."
        )
    each = Resources(cpus, gpus)
    if config.no_ray or workers == 1:
        return each, 1
    if config.parallel:
        return each, min(workers, config.parallel)
    if not config.address:
        nodes = [group._replace(memory=memory_limit()) for group in nodes]
    workers = sum(group.number * _streams_within_memory(group, each) for group in nodes)
    return each, min(MAX_SLOTS, workers)


def _streams_within_memory(group: NodeGroup, each: Resources) -> int:
    """How many streams fit on one node, given its memory too.

    `STREAM_BYTES` is only an estimate, so a node with less memory still gets one stream.
    """
    by_memory = max(1, group.memory / STREAM_BYTES)
    return int(min(_streams_that_fit(group, each.cpus, each.gpus), by_memory))


def _streams_that_fit(group: NodeGroup, cpus: int, gpus: float) -> int:
    """How many streams fit into one node's CPUs and GPUs."""
    by_cpu = int(group.cpus // cpus)
    return min(by_cpu, int(group.gpus) * int(1 / gpus + 1e-6)) if gpus else by_cpu
