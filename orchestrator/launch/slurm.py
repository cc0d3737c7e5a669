"""Reads the resources that Slurm allocated to this job.

Many clusters do not enforce an allocation, so a command has to keep within it by itself.
"""

import math
import os

MAX_THREADS = 8
GPU_VARIABLES = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")


def job_id() -> str:
    """The id of the Slurm job, or "" outside one."""
    return os.environ.get("SLURM_JOB_ID", "")


def is_requeued() -> bool:
    return bool(job_id() and _number("SLURM_RESTART_COUNT"))


def variables() -> dict[str, str]:
    """Environment variables that limit joblib, PyTorch and tokenizers to the job's resources."""
    found = {}
    if cpus := _cpus():
        threads = str(min(cpus, MAX_THREADS))
        found = {"OMP_NUM_THREADS": threads, "RAYON_NUM_THREADS": threads}
        found["LOKY_MAX_CPU_COUNT"] = str(cpus)
    # Slurm sets this variable in a job that has GPUs, and leaves it unset in one that has none.
    if job_id() and not any(name in os.environ for name in GPU_VARIABLES):
        found["CUDA_VISIBLE_DEVICES"] = ""
    return found


def memory() -> float:
    """The job's memory on this node, in bytes.

    It is infinite outside a job, or if the job has the whole node's.
    """
    megabytes = _number("SLURM_MEM_PER_NODE") or _number("SLURM_MEM_PER_CPU") * _cpus()
    megabytes = megabytes or _number("SLURM_MEM_PER_GPU") * _number("SLURM_GPUS_ON_NODE")
    return megabytes * 2**20 or math.inf


def _cpus() -> int:
    return _number("SLURM_CPUS_PER_TASK") or _number("SLURM_CPUS_ON_NODE")


def _number(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0
