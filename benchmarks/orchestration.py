"""What Ray and MLflow cost, and what sharing work saves.

python -m benchmarks.orchestration [PART ...] [--toy] [--workspace DIR]
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measure import RESULTS, machine, parse_parts, save
from benchmarks.process import EVERLEARN, Cost, run_python
from orchestrator.config import ArmConfig, JobConfig
from orchestrator.plan import Planner
from trainers.models.precision import resolve_precision
from trainers.store.storage import Store
from trainers.stream.loop import run_stream

Figures = dict[str, Any]
TASKS = "ATIS,SNIPS,MSLU,TOP"
ROWS = {"dev_rows": 300, "test_rows": 300}
HALF = {"episodes": 20, "student_episodes": 22, "dev_rows": 150, "test_rows": 150}
"""Half the preset's steps and half of `ROWS`, so that each phase keeps its share of the time."""
TOY = {"episodes": 1, "student_episodes": 1, "dev_rows": 8, "test_rows": 8}
PLAIN = """
import sys
from trainers.data.load import load_dataset
from trainers.data.spec import DataSpec
from trainers.models.precision import resolve_precision
from trainers.stream.spec import make_spec
from trainers.store.storage import Store
from trainers.stream.loop import run_stream

tasks = load_dataset(DataSpec(benchmark="demo"), 0).tasks
precision = resolve_precision("auto", "cpu")
for seed in range(int(sys.argv[2])):
    spec = make_spec("frozen", list(tasks.values()), seed=seed, precision=precision)
    run_stream(spec, tasks, Store(sys.argv[1]))
"""


def everlearn(workspace: Path, line: str, *more: object) -> Cost:
    common = "--workspace", workspace, "--gpus-per-stream", 0
    return run_python(EVERLEARN, *line.split(), *more, *common)


def cfid(toy: bool, tasks: str = TASKS, **more: int) -> list[str]:
    settings = [f"--set={name}={value}" for name, value in (TOY if toy else ROWS | more).items()]
    return ["--benchmark", "cfid-5", "--tasks", tasks, *settings]


def throughput(folder: Path, toy: bool) -> Figures:
    """Two PLE streams that share no work, from when Ray is up until both are done."""
    tasks = "ATIS,TOP"
    found: Figures = {"tasks": tasks, "streams": 2}
    for name, workers in {"one_worker": 1, "two_workers": 2}.items():
        workspace, line = folder / name, "study --methods ple --orders 1 --seeds 2 --parallel"
        cost = everlearn(workspace, line, workers, *cfid(toy, tasks))
        found[f"{name}_command_seconds"] = cost.seconds
        began = min(file.stat().st_mtime for file in workspace.glob("tasks/*"))
        ended = max(file.stat().st_mtime for file in workspace.glob("streams/*/record.json"))
        found[f"{name}_seconds"] = ended - began
    return found | {"speed_up": found["one_worker_seconds"] / found["two_workers_seconds"]}


def overhead(folder: Path, toy: bool) -> Figures:
    """`frozen` on the demo tasks: whole commands, beside the same streams in one plain process."""
    more, plain, whole = 1 if toy else 20, {}, {}
    line = "study --methods frozen --benchmark demo --orders 1 --parallel 1 --seeds"
    for count in 1, 1 + more:
        plain[count] = run_python("-c", PLAIN, folder / f"plain-{count}", count).seconds
        whole[count] = everlearn(folder / f"study-{count}", line, count).seconds
    added = {count: whole[count] - plain[count] for count in plain}
    return {
        "plain_seconds": plain[1],
        "added_to_the_first_stream_seconds": added[1],
        "further_streams": more,
        "added_to_each_further_stream_seconds": (added[1 + more] - added[1]) / more,
    }


def worker_memory(folder: Path, toy: bool) -> Figures:
    """One worker's peak resident memory in each tenth of a study of short PLE streams."""
    count, peaks = 10 if toy else 200, [0.0] * 10

    def watch(command: psutil.Process) -> None:
        done = len(list(folder.glob("streams/*")))
        for process in command.children(recursive=True) if done else ():
            if "RayTrainWorker" in " ".join(process.cmdline()):
                tenth = (done - 1) * 10 // count
                peaks[tenth] = max(peaks[tenth], process.memory_info().rss / 2**20)

    line = "study --methods ple --benchmark demo --tasks travel,home --orders 1 --parallel 1"
    settings = "--set=episodes=2", "--set=student_episodes=2", "--workspace", folder
    run_python(EVERLEARN, *line.split(), "--seeds", count, *settings, watch=watch)
    return {"streams": count, "megabytes": peaks}


def scaling(folder: Path, toy: bool) -> Figures:
    """Studies on Ray whose streams learn nothing, so that the orchestration is all there is."""
    found: Figures = {}
    method = f"{Path(__file__).with_name('idle.py')}:idle"
    for name, streams in {"few": 1 if toy else 20, "many": 2 if toy else 200}.items():
        line = "study --benchmark demo --orders 1 --methods"
        cost = everlearn(folder / name, line, method, "--seeds", streams)
        checkpoints = len(list((folder / name).glob("streams/*/state-*.safetensors")))
        found[name] = {
            "streams": streams,
            "seconds": cost.seconds,
            "cpu_seconds": cost.cpu_seconds,
            "megabytes": cost.peak_bytes / 2**20,
            "checkpoints": checkpoints,
        }
    return found | {"growth": {key: found["many"][key] / found["few"][key] for key in found["few"]}}


def shared_work(folder: Path, toy: bool) -> Figures:
    """PLE over ten orders in one storage, and in ten. They take turns, and start-up is left out.

    Scoring cannot be shared, so the gain is smaller with more rows to score than these.
    """
    options = {"benchmark": "cfid-5", "tasks": TASKS, "set": TOY if toy else HALF}
    planner = Planner(JobConfig.parse(options))
    planner.precision = resolve_precision("auto", "cpu")
    [arm], orders = (
        planner.arms([ArmConfig(method="ple-original")]),
        planner.orders(2 if toy else 10),
    )
    found: Figures = {"tasks": TASKS, "orders": len(orders), **HALF}
    for number, order in enumerate(orders):
        for name, place in {"study": "shared", "separate": str(number)}.items():
            spec = planner.spec(arm, order, 0)
            stages = run_stream(spec, planner.dataset.tasks, Store(str(folder / place))).stages
            training = sum(stage.seconds - stage.reused_seconds for stage in stages)
            spent = {
                f"{name}_seconds": training + sum(stage.scoring_seconds for stage in stages),
                f"{name}_training_seconds": training,
                f"{name}_teachers": sum("teacher_loss" in stage.history for stage in stages),
            }
            found |= {key: found.get(key, 0) + value for key, value in spent.items()}
    return found | {"speed_up": found["separate_seconds"] / found["study_seconds"]}


PARTS: dict[str, Callable[[Path, bool], Figures]] = {
    part.__name__: part for part in (throughput, overhead, worker_memory, scaling, shared_work)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true", help="check that it runs, and save nothing")
    parser.add_argument("--workspace", type=Path, help="where shared_work can resume")
    options = parse_parts(parser, PARTS)
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.workspace.resolve() / name if options.workspace else Path(scratch)
            figures = {"machine": machine(), **PARTS[name](folder, options.toy)}
        if options.toy:
            print(name, json.dumps(figures))
        else:
            save(RESULTS / "speed.json", name, figures)


if __name__ == "__main__":
    main()
