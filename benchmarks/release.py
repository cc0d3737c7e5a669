"""Time this checkout and an earlier commit, through the commands and the Python interface.

python -m benchmarks.release [PART...] [--commit 1f50ad2]

A stream runs on one thread. In the earlier commit, `ple-original` has the name `ple`.
"""

import argparse
import io
import json
import statistics
import subprocess
import tarfile
import tempfile
import tomllib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import RESULTS, machine, parse_parts, save
from benchmarks.process import Cost, run_python

HERE = Path(__file__).parents[1]
AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
"""Keeps each library from using later instructions."""
HUNDRED_TASKS = """
import json, sys, time, everlearn
from trainers.data.load import load_dataset
from trainers.data.spec import DataSpec
from trainers.data.task import by_intent

tasks = load_dataset(DataSpec(benchmark="cfid-10"), 0).tasks.values()
groups = [[(row.text, f"{task.name} {row.intent}") for row in group]
          for task in tasks for group in by_intent(task.train).values()]
seconds = []
for number in range(100):
    rows, started = sum(groups[number::100][:4], []), time.perf_counter()
    everlearn.learn(sys.argv[1], rows, f"task {number}", settings=json.loads(sys.argv[2]))
    seconds.append(time.perf_counter() - started)
print(json.dumps(seconds))
"""
Figures = dict[str, Any]


def everlearn(
    source: Path, line: str, one_thread: bool = True, variables: Mapping[str, str] = {}
) -> Cost:
    """The command as that source tree has it, in a new workspace."""
    scripts = tomllib.loads((source / "pyproject.toml").read_text())["project"]["scripts"]
    code = "from {} import {}; main()".format(*scripts["everlearn"].split(":"))
    with tempfile.TemporaryDirectory() as folder:
        variables = {**variables, "PYTHONPATH": str(source), "EVERLEARN_WORKSPACE": folder}
        return run_python(
            "-P",
            "-c",
            code,
            *line.split(),
            one_thread=one_thread,
            statuses=(0, 2),
            variables=variables,
        )


def stream_cost(source: Path, options: str, variables: Mapping[str, str] = {}) -> Figures:
    """CPU time, memory and scores of one stream."""
    cost = everlearn(source, f"run {options} --no-ray --json", variables=variables)
    result = json.loads(cost.output)
    return {
        "precision": result.get("precision", "float32"),
        "cpu_seconds": cost.cpu_seconds,
        "gigabytes": cost.peak_bytes / 1e9,
        **{name: result["metrics"][name] for name in ("score", "forgetting")},
    }


def stream(options: str, earlier: Path, variables: Mapping[str, str] = {}) -> Figures:
    """The cost of one stream in both commits, which run at the same time."""
    with ThreadPoolExecutor(1) as pool:
        renamed = options.replace("ple-original", "ple")
        before = pool.submit(stream_cost, earlier, renamed, variables)
        found = {"now": stream_cost(HERE, options, variables)}
        if found["now"]["precision"] != "float32":
            found["now_in_float32"] = stream_cost(HERE, f"{options} --precision float32", variables)
    return {"command": f"everlearn run {options}", "before": before.result(), **found}


def demo(earlier: Path) -> Figures:
    """Wall time, with every core, one side after the other."""
    sides = {"before": earlier, "now": HERE}
    return {name: everlearn(source, "demo", False).seconds for name, source in sides.items()}


def hundred_tasks(settings: dict[str, int]) -> Figures:
    """Seconds that `learn` takes for a task of four intents at 10 shots, as a model grows.

    Each figure is the median of three tasks. The earlier commit is not run.
    """
    with tempfile.TemporaryDirectory() as folder:
        line = "-P", "-c", HUNDRED_TASKS, folder, json.dumps(settings)
        seconds = json.loads(run_python(*line, variables={"PYTHONPATH": str(HERE)}).output)
    return {f"task_{n}": statistics.median(seconds[n - 3 : n]) for n in (10, 32, 100)}


def answers_at_once(earlier: Path) -> Figures:
    """Wall seconds until help or an error is printed: the median of five."""
    lines = {
        "help": "--help",
        "bad_option": "run --benchmark demo --shots many",
        "unknown_method": "run --benchmark demo --method plee",
        "unknown_setting": "run --benchmark demo --set efort=1",
        "bad_value": "run --benchmark demo --set episodes=-1",
    }

    def seconds(source: Path, line: str) -> float:
        return statistics.median(everlearn(source, line).seconds for _ in range(5))

    return {
        name: {"before": seconds(earlier, line), "now": seconds(HERE, line)}
        for name, line in lines.items()
    }


PARTS: dict[str, Callable[[Path], Figures]] = {
    "ple": partial(stream, "--method ple-original --benchmark cfid-5"),
    "ple_with_departures": lambda _: stream_cost(HERE, "--method ple --benchmark cfid-5"),
    "dcl": partial(stream, "--method dcl --benchmark dcl-intent-mini"),
    "ple_on_avx2": partial(
        stream, "--method ple-original --benchmark cfid-5 --tasks ATIS,SNIPS", variables=AVX2_ONLY
    ),
    "dcl_on_avx2": partial(
        stream, "--method dcl --benchmark demo --tasks travel,home", variables=AVX2_ONLY
    ),
    "demo": demo,
    "hundred_tasks": lambda _: hundred_tasks({}),
    "hundred_tasks_without_adapters": lambda _: hundred_tasks({"effort": 0}),
    "answers_at_once": answers_at_once,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="1f50ad2")
    options = parse_parts(parser, PARTS)
    archive = subprocess.check_output(["git", "archive", options.commit], cwd=HERE)
    with tempfile.TemporaryDirectory() as earlier, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(earlier, filter="data")
        for name in options.parts:
            about = {"machine": machine(), "commit": options.commit}
            save(RESULTS / "release.json", name, about | PARTS[name](Path(earlier)))


if __name__ == "__main__":
    main()
