"""Speed and memory of model folders: python -m benchmarks.serving [PART...]

Commands get one thread. CPU seconds stand beside the clock's, which also count waiting for a busy
machine.
"""

import csv
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

import everlearn
from benchmarks.parts import main, public_task
from benchmarks.process import EVERLEARN, run_python
from trainers.data.benchmarks import PUBLIC
from trainers.data.sampling import sample

LEARNED_ROWS = 500
TIMED_UTTERANCES = 40
"""Of each task."""


def learn(scratch: Path) -> dict[str, Any]:
    """The whole command, start-up included, on 500 rows of BANKING77."""
    rows = sample(public_task("banking77", "BANKING77", 10).train, LEARNED_ROWS, "serving")
    with (scratch / "banking.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "intent"), *(row[:2] for row in rows)])
    return {"rows": len(rows), **_command("learn", scratch / "model", scratch / "banking.csv")}


def predict(scratch: Path) -> dict[str, Any]:
    """The whole command on 5,000 and on 100,000 different lines: the peaks should be alike."""
    task, found = public_task("cfid-5", "SNIPS", 5), {}
    everlearn.learn(scratch / "model", task.train, task.name)
    for count in 5_000, 100_000:
        rows = enumerate(islice(cycle(task.test), count))
        (scratch / "lines.txt").write_text("".join(f"{r.text} {n}\n" for n, r in rows), "utf-8")
        found[str(count)] = _command("predict", scratch / "model", scratch / "lines.txt")
    return found


def latency(scratch: Path) -> dict[str, Any]:
    """One utterance at a time, with no task given, after one of CFID's tasks and after all nine.

    The adapters get few steps, which changes no shape and so no time.
    """
    tasks = [public_task("cfid-10", name, 10) for name in PUBLIC["cfid-10"].tasks]
    texts = [r.text for task in tasks for r in sample(task.test, TIMED_UTTERANCES, "serving")]
    found = {}
    for count, task in enumerate(tasks, 1):
        everlearn.learn(scratch, task.train, task.name, settings={"effort": 0.1})
        if count in (1, len(tasks)):
            model = everlearn.load(scratch)
            found[f"{count}_tasks"] = {
                "intents": sum(map(len, model.tasks.values())),
                "median_and_p95_ms": _milliseconds(model, texts, threads=1),
                "on_two_threads": _milliseconds(model, texts, threads=2),
                "folder_mb": sum(file.stat().st_size for file in scratch.rglob("*")) / 1e6,
            }
    return found


def _milliseconds(model: everlearn.Model, texts: list[str], threads: int) -> list[float]:
    marks = []
    torch.set_num_threads(threads)
    for text in [*texts[-1:], *texts]:  # the first call warms up
        model.predict(text)
        marks.append(time.perf_counter())
    torch.set_num_threads(1)
    return np.percentile(1000 * np.diff(marks), (50, 95)).tolist()


def _command(*arguments: str | Path) -> dict[str, float]:
    cost = run_python(EVERLEARN, *arguments)
    return {
        "seconds": cost.seconds,
        "cpu_seconds": cost.cpu_seconds,
        "peak_mb": cost.peak_bytes / 1e6,
        "lines_printed": cost.output.count(b"\n"),
    }


if __name__ == "__main__":
    main("serving", learn=learn, predict=predict, latency=latency)
