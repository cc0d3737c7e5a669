"""Model folders beside packed ones, on one thread: python -m benchmarks.serving [PART...]

The models are kept in everlearn-runs/serving, since they take minutes to make.
"""

import http.client
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import everlearn
from benchmarks.parts import main, public_task
from benchmarks.process import EVERLEARN, run_python
from trainers.data.load import load_dataset
from trainers.data.readers import out_of_scope_texts
from trainers.data.sampling import sample
from trainers.data.spec import DataSpec
from trainers.data.task import Example, Task, by_intent

KEPT = Path("everlearn-runs/serving")
Figures = dict[str, Any]


def tasks_of(benchmark: str, **options: Any) -> list[Task]:
    return list(load_dataset(DataSpec.parse({"benchmark": benchmark, **options}), 0).tasks.values())


def utterances(count: int) -> list[str]:
    """Test rows of CFID, as many of each task."""
    return [row.text for task in tasks_of("cfid-10") for row in sample(task.test, count, "serving")]


def model(name: str, tasks: Iterable[Task], **settings: Any) -> dict[str, Path]:
    folders = {"folder": KEPT / name, "packed": KEPT / f"{name}-packed"}
    if not folders["packed"].exists():
        for task in tasks:
            everlearn.learn(folders["folder"], task.train, task.name, settings=settings)
        print(everlearn.pack(*folders.values()))
    return folders


def nine() -> dict[str, Path]:
    return model("nine", tasks_of("cfid-10"))


def hundred() -> dict[str, Path]:
    """CFID's intents in tasks of four. The adapters get few steps, which changes no time."""
    groups = [rows for task in tasks_of("cfid-10") for rows in by_intent(task.train).values()]
    rows = (tuple(row for group in groups[n::100][:4] for row in group) for n in range(100))
    return model("hundred", (Task(f"task {n}", each) for n, each in enumerate(rows)), effort=0.2)


def milliseconds(ask: Callable[[str], object], texts: Sequence[str]) -> list[float]:
    """The median and the 95th percentile, after a call to warm up."""
    marks = []
    for text in [texts[-1], *texts]:
        ask(text)
        marks.append(time.perf_counter())
    return np.percentile(1000 * np.diff(marks), (50, 95)).tolist()


@contextmanager
def server(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    line = [sys.executable, EVERLEARN, "serve", folder, "--port", "0"]
    threads = os.environ | {"OMP_NUM_THREADS": "1"}
    with psutil.Popen(line, stdout=subprocess.PIPE, text=True, env=threads) as process:
        try:
            yield process.stdout.readline().split()[2].removeprefix("http://"), process
        finally:
            process.terminate()


def post(connection: http.client.HTTPConnection, body: object) -> int:
    connection.request("POST", "/predict", json.dumps(body))
    (response := connection.getresponse()).read()
    return response.status


def one_answer(scratch: Path) -> Figures:
    """With no task given."""
    texts, found = utterances(40), {}
    (scratch / "line.txt").write_text(texts[0])
    for name, folders in {"nine_tasks": nine(), "hundred_tasks": hundred()}.items():
        for kind, folder in folders.items():
            with server(folder) as (address, process):
                client = http.client.HTTPConnection(address)
                over_http = milliseconds(lambda text, to=client: post(to, {"text": text}), texts)  # type: ignore[misc]
                memory = process.memory_info().rss / 1e6
            starts = [run_python(EVERLEARN, "predict", folder, scratch / "line.txt") for _ in "abc"]
            found[f"{name}_{kind}"] = {
                "python_ms": milliseconds(everlearn.load(folder).predict, texts),
                "http_ms": over_http,
                "server_mb": memory,
                "first_answer_seconds": np.median([cost.seconds for cost in starts]),
                "folder_mb": sum(file.stat().st_size for file in folder.rglob("*")) / 1e6,
            }
    return found


def many_lines(scratch: Path) -> Figures:
    """The whole command on the nine tasks. No two lines are equal."""
    found, texts = {}, utterances(2000)
    np.random.default_rng(0).shuffle(texts)
    for kind, count in ("folder", 10_000), ("packed", 10_000), ("packed", 100_000):
        lines = (
            f"{text} {n // len(texts)}\n" for n, text in enumerate(islice(cycle(texts), count))
        )
        (scratch / "lines.txt").write_text("".join(lines), "utf-8")
        cost = run_python(EVERLEARN, "predict", nine()[kind], scratch / "lines.txt")
        found[f"{kind}_{count}"] = {
            "lines_a_second": count / cost.seconds,
            "peak_mb": cost.peak_bytes / 1e6,
        }
    return found


def accuracy(scratch: Path) -> Figures:
    """On test rows: 500 of each CFID task, all of CLINC150 at 10 shots, and ATIS and SNIPS."""
    clinc, both = public_task("clinc150", "CLINC150", 10), tasks_of("atis-snips", target="both")
    strangers = tuple(Example(text, "oos") for text in out_of_scope_texts("test"))
    cfid, found = tasks_of("cfid-10", test_rows=500), {}
    for kind in "folder", "packed":
        loaded = everlearn.load(nine()[kind])
        scope = everlearn.evaluate(model("clinc", [clinc])[kind], clinc.test + strangers)
        tagged = [everlearn.evaluate(model("both", both)[kind], task.test) for task in both]
        found[kind] = {
            "nine_tasks_given": np.mean(
                [everlearn.evaluate(loaded, t.test, t.name)["score"] for t in cfid]
            ),
            "nine_tasks_not_given": np.mean(
                [everlearn.evaluate(loaded, t.test)["score"] for t in cfid]
            ),
            "clinc150": scope["score"],
            "out_of_scope_auroc": scope["out_of_scope"]["auroc"],
            **{
                k: np.mean([s[k] for s in tagged])
                for k in ("intent_score", "slots_score", "micro_f1")
            },
        }
    return found


def with_slots(scratch: Path) -> Figures:
    """One answer of ATIS and SNIPS, with and without the slots."""
    tasks = tasks_of("atis-snips", target="both")
    texts = [row.text for task in tasks for row in task.test[:200]]
    models = {"both": model("both", tasks), "intent": model("intent", tasks, target="intent")}
    return {
        f"{target}_{kind}_ms": milliseconds(everlearn.load(folders[kind]).predict, texts)
        for kind in ("folder", "packed")
        for target, folders in models.items()
    }


def under_load(scratch: Path) -> Figures:
    """32 clients for a minute. A tenth of the requests are bad, and the model is packed twice."""
    texts, served = utterances(100), scratch / "served"
    run_python(EVERLEARN, "pack", nine()["folder"], served)

    def client(number: int) -> Counter[str]:
        connection, counts = http.client.HTTPConnection(address), Counter[str]()
        for count, text in enumerate(cycle(texts[number:])):
            if time.monotonic() > until and packing.done():
                break
            kind, body = ("good", {"text": text}) if count % 10 else ("bad", {"text": [[text]]})
            counts[f"{kind}_{post(connection, body)}"] += 1
        return counts

    def replace() -> None:
        for folders in hundred(), nine():
            run_python(EVERLEARN, "pack", folders["folder"], served)
        time.sleep(5)

    hundred()
    with server(served) as (address, _), ThreadPoolExecutor(33) as pool:
        until, packing = time.monotonic() + 60, pool.submit(replace)
        return dict(sum(pool.map(client, range(32)), Counter()))


if __name__ == "__main__":
    parts = one_answer, many_lines, accuracy, with_slots, under_load
    main("serving", **{part.__name__: part for part in parts})
