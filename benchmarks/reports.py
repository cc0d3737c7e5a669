"""What results cost to report and to keep.

python -m benchmarks.reports [growth] [artifacts] [listing]
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measure import RESULTS, machine, parse_parts, save
from benchmarks.process import EVERLEARN, run_python
from orchestrator.report.command import write_report
from orchestrator.workspace import Workspace
from trainers.store.storage import Store

STREAMS = (240, 2000)
METHODS = {"a": (86, 0.4), "b": (80, 3), "c": (84, 1), "d": (70, 5)}
simulated = import_module("tests.orchestrator.simulated")  # by name, as it has no annotations


def _study(store: Store, orders: int, seeds: int) -> None:
    simulated.save(store, "study", "a study", simulated.grid(METHODS, orders=orders, seeds=seeds))


def _studies(store: Store, streams: int) -> None:
    """Of 40 streams each. They share their records, which each of them reads anew."""
    arms = simulated.grid(METHODS, orders=5, seeds=2)
    for number in range(streams // 40):
        simulated.save(store, "study", f"study {number}", arms)


SHAPES: dict[str, Callable[[Store, int], None]] = {
    "one study, two seeds": lambda store, streams: _study(store, streams // 8, 2),
    "one study, ten orders": lambda store, streams: _study(store, 10, streams // 40),
    "studies of 40 streams": _studies,
}


def growth() -> dict[str, Any]:
    """CPU seconds of `report --tables`, without imports, on simulated streams of nine tasks."""

    def seconds(fill: Callable[[Store, int], None], streams: int) -> float:
        with TemporaryDirectory() as folder:
            fill((workspace := Workspace(Path(folder))).store, streams)
            started = time.process_time()
            write_report(workspace, tables=Path(folder, "tables"))
            return time.process_time() - started

    seconds(_studies, 40)
    return {name: {n: seconds(fill, n) for n in STREAMS} for name, fill in SHAPES.items()}


def artifacts() -> dict[str, Any]:
    """The megabytes that a study of `frozen` and `slda` on the demo, 60 streams, gives MLflow."""
    with TemporaryDirectory() as folder:
        command = [str(Path(sys.executable).with_name("everlearn")), "study", "--no-ray"]
        command += ["--benchmark", "demo", "--methods", "frozen,slda", "--workspace", folder]
        subprocess.run(command, check=True, capture_output=True)
        files = [file for file in Path(folder, "artifacts").rglob("*") if file.is_file()]
        backbones = [file for file in files if "backbones" in file.parts]
        found = {"all": files, "backbone": backbones}
        return {name: sum(f.stat().st_size for f in some) / 1e6 for name, some in found.items()}


def listing() -> dict[str, Any]:
    """Seconds of a whole process that lists 2,000 simulated streams of nine tasks."""
    with TemporaryDirectory() as folder:
        _study(Store(folder), 10, 50)
        lines = {
            "status": (EVERLEARN, "status", "--workspace", folder),
            "results": ("-c", f"import everlearn; everlearn.results({folder!r})"),
        }
        return {k: median(run_python(*line).seconds for _ in "abc") for k, line in lines.items()}


def main() -> None:
    parts = {"growth": growth, "artifacts": artifacts, "listing": listing}
    for name in parse_parts(argparse.ArgumentParser(description=__doc__), parts).parts:
        save(RESULTS / "reports.json", name, {"machine": machine(), **parts[name]()})


if __name__ == "__main__":
    main()
