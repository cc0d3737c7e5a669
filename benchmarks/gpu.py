"""The CUDA tests and benchmarks. They need `trainers` alone, and download no model.

    python -m benchmarks.gpu [PART...]

Models are randomly initialised at full size. That changes no step's time, but it does change how
long generated texts are and how many are rejected, so `dcl_stream` also gives its counts.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import speed
from benchmarks.measure import RESULTS, machine, parse_parts, race, save
from trainers.methods.lesson import Lesson
from trainers.store.storage import Store
from trainers.stream.loop import run_stream
from trainers.stream.spec import make_spec
from trainers.testing import make_backbone

BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12}
SIZES = {
    "bert": {**BASE, "vocab_size": 30522, "max_position_embeddings": 512},
    "mpnet": {**BASE, "vocab_size": 30527, "max_position_embeddings": 514},
    "gpt2": {**BASE, "vocab_size": 50257, "max_position_embeddings": 1024},
}
STEPS = ("dcl_step", "ple_step", "generation")
PARTS = ("tests", *STEPS, "graphs", "ple_stream", "sharing", "dcl_stream")
SHARING = 4


def full_size(folder: Path, architecture: str) -> str:
    """Create a random backbone of full size in `folder` unless it exists, and return its path."""
    if not (folder / architecture).exists():
        texts = [row.text for task in speed.tasks("dcl-intent").values() for row in task.train]
        make_backbone(folder / architecture, architecture, texts, **SIZES[architecture])
    return str(folder / architecture)


def stream(
    method: str, benchmark: str, preset: str, backbone: str, count: int = 0, **settings: Any
) -> Any:
    """Time a stream on the GPU, including scoring and checkpoints. `count` limits its tasks."""
    tasks = speed.tasks(benchmark)
    chosen = list(tasks.values())[: count or None]
    spec = make_spec(
        method,
        chosen,
        preset=preset,
        overrides={"backbone": backbone, **settings},
        precision="bfloat16",
    )
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        record = run_stream(spec, tasks, Store(folder), "cuda")
        seconds = time.perf_counter() - started
    wanted = ("score", "training_seconds", "scoring_seconds")
    return {
        "seconds": seconds,
        **{name: value for name, value in record.metrics("test").items() if name in wanted},
        "steps": sum(stage.steps for stage in record.stages),
        "pseudo_samples": sum(stage.notes.get("pseudo_samples") or 0 for stage in record.stages),
        "peak_gigabytes": torch.cuda.max_memory_allocated() / 1e9,
    }


def sharing(backbone: str) -> dict[str, float]:
    """Compare one three-task PLE stream on the GPU with several that share it."""
    job = ("ple", "cfid-5", "base", backbone, 3)
    alone = stream(*job)["seconds"]
    with multiprocessing.get_context("spawn").Pool(SHARING) as pool:
        shared = max(found["seconds"] for found in pool.starmap(stream, [job] * SHARING, 1))
    return {"streams": SHARING, "seconds_alone": alone, "throughput": SHARING * alone / shared}


def graphs(backbone: str) -> dict[str, float]:
    """Time DCL's step over an epoch of SNIPS, without and with CUDA graphs, counting capture."""
    task, found = speed.tasks("dcl-intent")["SNIPS"], {}
    for name, captured in ("eager", False), ("captured", True):
        method = speed.Bench("cuda", "", backbone).build(
            "dcl", "paper", epochs=1, cuda_graphs=captured
        )
        lesson = Lesson(task.name, task.train)
        seconds = race({name: partial(method.learn, lesson)}, 1)[name]
        found[f"{name}_milliseconds"] = 1000 * seconds / len(lesson.logged["loss"])
    return found


def measure(part: str, folder: Path) -> dict[str, Any]:
    torch.cuda.reset_peak_memory_stats()
    if part == "ple_step":
        return speed.ple_step(speed.Bench("cuda", full_size(folder, "bert"), ""))
    if part in STEPS:
        return speed.PARTS[part](speed.Bench("cuda", "", full_size(folder, "gpt2")))
    if part == "ple_stream":
        return stream("ple", "cfid-5", "base", full_size(folder, "mpnet"))
    if part == "sharing":
        return sharing(full_size(folder, "mpnet"))
    if part == "graphs":
        return graphs(full_size(folder, "gpt2"))
    return stream("dcl", "dcl-intent", "paper", full_size(folder, "gpt2"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=RESULTS / "gpu.json")
    options = parse_parts(parser, PARTS)
    if not torch.cuda.is_available():
        print("There is no GPU here: nothing was run.")
        return 0
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            if part == "tests":
                tests = Path(__file__).parents[1] / "tests/methods"
                failed = subprocess.call(
                    [sys.executable, "-m", "pytest", "-q", "-m", "cuda", tests]
                )
            else:
                figures = measure(part, Path(folder))
                save(options.output, part, {**figures, "machine": machine("cuda")})
    return failed


if __name__ == "__main__":
    raise SystemExit(main())
