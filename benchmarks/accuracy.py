"""Run the streams behind docs/results.md, with `trainers` alone, on a CPU or a GPU.

    python -m benchmarks.accuracy EXPERIMENT... [--device cuda] [--workers 8]

Experiments are listed in `experiments.yaml`. Each finished stream adds a line to
`results/EXPERIMENT.jsonl`, and a stream is not run again while its line has today's settings.
"""

import argparse
import itertools
import json
import multiprocessing
import shutil
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import yaml

from benchmarks.measure import RESULTS, machine, rounded
from trainers.data.benchmarks import PUBLIC
from trainers.data.load import load_dataset
from trainers.data.orders import parse_order
from trainers.data.spec import DataSpec
from trainers.data.task import Target
from trainers.methods.presets import resolve_settings
from trainers.methods.registry import find_method
from trainers.models.precision import resolve_precision
from trainers.store.state import State
from trainers.store.storage import Store
from trainers.stream.evaluation import evaluate
from trainers.stream.loop import build_method, run_stream
from trainers.stream.metrics import mean
from trainers.stream.record import stream_folder
from trainers.stream.spec import make_spec

EXPERIMENTS = Path(__file__).with_name("experiments.yaml")
Job = dict[str, Any]
"""`method` and `benchmark`; optionally `preset`, `protocol`, `order`, `seed`, `test`, `set` and
`stage_rows`.

With `stage_rows`, the accuracy matrix and what follows from it are from that many test rows a task.
Only the last model is scored on the job's whole test set, which saves most of the scoring.
"""


def jobs(grids: list[dict[str, Any]]) -> Iterator[Job]:
    """Every combination of each grid's values that are lists."""
    for grid in grids:
        choices = [value if isinstance(value, list) else [value] for value in grid.values()]
        yield from (dict(zip(grid, job, strict=True)) for job in itertools.product(*choices))


def split_set(job: Job) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a job sets of its method, and of its data."""
    settings = dict(job.get("set", {}))
    data = {name: settings.pop(name) for name in DataSpec.model_fields if name in settings}
    return settings, data


def settings_now(job: Job) -> dict[str, Any]:
    target: Target = "slots" if PUBLIC[job["benchmark"]].recipe.startswith("slots") else "intent"
    preset, (settings, _) = job.get("preset", "small"), split_set(job)
    found = resolve_settings(find_method(job["method"]), preset, target, settings)
    return found.model_dump() | {"backbone": Path(found.backbone).name}


def current_lines(file: Path) -> list[dict[str, Any]]:
    """The results in a file, but for those whose preset has changed since."""
    lines = map(json.loads, file.read_text().splitlines() if file.exists() else [])
    return [line for line in lines if line["settings"].items() <= settings_now(line["job"]).items()]


def run_job(job: Job, device: str, workspace: Path, backbone: str | None) -> dict[str, Any]:
    settings, data = split_set(job)
    settings |= {"backbone": backbone} if backbone else {}
    seed, test = job.get("seed", 0), job.get("test", True)
    protocol = job.get("protocol", "task")
    data["benchmark"] = job["benchmark"]
    sample = {"test_rows": job["stage_rows"]} if test and "stage_rows" in job else {}
    dataset = load_dataset(DataSpec.parse(data | sample), seed, protocol=protocol)
    order = parse_order(None if "order" not in job else str(job["order"]), dataset)
    spec = make_spec(
        job["method"],
        [dataset.tasks[name] for name in order],
        target=dataset.target,
        preset=job.get("preset", "small"),
        overrides=settings,
        seed=seed,
        test=test,
        protocol=protocol,
        precision=resolve_precision("auto", device),
    )
    store = Store(str(workspace.resolve()))
    record = run_stream(spec, dataset.tasks, store, device)
    folder = stream_folder(store, spec.key)
    line: dict[str, Any] = {
        "job": job,
        "machine": machine(device),
        "precision": spec.precision,
        "settings": {**spec.settings, "backbone": Path(spec.settings["backbone"]).name},
        "tasks": order,
        "dev_score": rounded(record.metrics("dev")["score"]),
        "metrics": rounded(record.metrics("test" if test else "dev")),
        "matrix": rounded(record.matrix("test" if test else "dev")),
        "notes": rounded([stage.notes for stage in record.stages]),
    }
    if sample:
        method = build_method(spec, device)
        method.restore(State.load(folder, record.state_name))
        tasks = load_dataset(DataSpec.parse(data), seed).tasks
        final = [evaluate(method, tasks[name], "test") for name in order]
        line["metrics"] |= rounded({key: mean(each[key] for each in final) for key in final[0]})
        line["final"] = rounded([each["score"] for each in final])
    shutil.rmtree(store.root + folder.folder, ignore_errors=True)
    return line


def _attempt(work: tuple[Path, Job, argparse.Namespace]) -> tuple[Path, dict[str, Any] | None]:
    file, job, options = work
    try:
        return file, run_job(job, options.device, options.workspace, options.backbone)
    except Exception:
        print(job, traceback.format_exc(), flush=True)
        return file, None
    finally:
        torch.cuda.empty_cache()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+")
    parser.add_argument("--file", type=Path, default=EXPERIMENTS)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--workspace", type=Path, default=Path("everlearn-runs/accuracy"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=1, help="streams at once, a thread each")
    parser.add_argument("--backbone", help="a folder of the same name as the presets' backbone")
    options = parser.parse_args()
    experiments = yaml.safe_load(options.file.read_text())
    work = []
    for name in options.experiments:
        file = options.results / f"{name}.jsonl"
        done = [line["job"] for line in current_lines(file)]
        work += [(file, job, options) for job in jobs(experiments[name]) if job not in done]
    failures = 0
    with multiprocessing.get_context("spawn").Pool(
        options.workers, torch.set_num_threads, [1]
    ) as pool:
        for file, result in pool.imap_unordered(_attempt, work):
            failures += result is None
            if result is not None:
                with file.open("a") as lines_file:
                    print(
                        json.dumps({**result, "streams_at_once": options.workers}), file=lines_file
                    )
                print(result["job"], "dev", result["dev_score"], flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
