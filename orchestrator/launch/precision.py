"""Resolves `--precision auto`: bfloat16 if all of a job's workers support it, or else float32."""

from orchestrator.config import JobConfig
from orchestrator.launch import resources
from orchestrator.launch.cluster import connect
from orchestrator.workspace import Workspace
from trainers.models import gpus
from trainers.options import Precision


def choose_precision(config: JobConfig, workspace: Workspace) -> Precision | None:
    """The job's precision. It is None in a dry run for a cluster, which is not contacted."""
    if config.precision != "auto":
        return config.precision
    if config.no_ray or not config.address:
        return _local_precision(config.gpus_per_stream != 0)
    if config.dry_run:
        return None
    workspace.create()
    with connect(config.address, workspace.ray_home):
        return "bfloat16" if _on_cluster(config) == {"bfloat16"} else "float32"


def _local_precision(wants_gpu: bool) -> Precision:
    from trainers.models.precision import resolve_precision

    cards = gpus.usable_gpus() if wants_gpu else []
    found = {resolve_precision("auto", f"cuda:{index}") for index in cards}
    return "float32" if "float32" in (found or {resolve_precision("auto", "cpu")}) else "bfloat16"


def _on_cluster(config: JobConfig) -> set[Precision]:
    """Ask every node that could run a stream. If none is up, ask the first one that is started."""
    import ray

    each, _ = resources.allocate(config, resources.cluster(), single_stream=False)
    ask = ray.remote(max_calls=1)(_local_precision)
    places = [
        {"num_cpus": 0, "label_selector": {"ray.io/node-id": node["NodeID"]}}
        for node in ray.nodes()
        if node["Alive"]
        and node["Resources"].get("CPU", 0) >= each.cpus
        and node["Resources"].get("GPU", 0) >= each.gpus
    ] or [{"num_cpus": each.cpus, "num_gpus": each.gpus}]
    return set(ray.get([ask.options(**place).remote(each.gpus > 0) for place in places]))
