"""The memory that this process may use, within the limits of its container or Slurm job."""

from pathlib import Path, PurePosixPath

from orchestrator.launch import slurm
from orchestrator.launch.cluster import configure

MEMBERSHIPS = Path("/proc/self/cgroup")


def memory_limit() -> float:
    """The lowest of the memory limits of Slurm and of this process's cgroups, in bytes.

    Ray reads the limit of only one cgroup, and an enclosing cgroup may have a lower one.
    """
    configure(None)
    from ray._common.utils import get_system_memory

    limits = (
        get_system_memory(
            f"/sys/fs/cgroup/memory{group}/memory.limit_in_bytes",
            f"/sys/fs/cgroup{group}/memory.max",
        )
        for group in _cgroups()
    )
    return min(slurm.memory(), *limits)


def _cgroups() -> set[PurePosixPath]:
    """The cgroups that contain this process. A container sees its own cgroup as the root."""
    groups = {PurePosixPath("/")}
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups |= {PurePosixPath(path), *PurePosixPath(path).parents}
    return groups
