"""What the benchmarks of model folders share: their data, and running their parts by name."""

import argparse
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.measure import RESULTS, machine, parse_parts, save
from trainers.data.load import load_dataset
from trainers.data.spec import DataSpec
from trainers.data.task import Task


def public_task(benchmark: str, name: str, shots: int, seed: int = 0) -> Task:
    spec = DataSpec.parse({"benchmark": benchmark, "tasks": (name,), "shots": shots})
    return load_dataset(spec, seed).tasks[name]


def main(results: str, **parts: Callable[[Path], dict[str, Any]]) -> None:
    """Run the parts named on the command line, or all, each with a scratch folder."""
    chosen = parse_parts(argparse.ArgumentParser(), parts).parts
    torch.set_num_threads(1)
    for name in chosen:
        with TemporaryDirectory() as scratch:
            figures = parts[name](Path(scratch))
        save(RESULTS / f"{results}.json", name, {"machine": machine(), "threads": 1, **figures})
