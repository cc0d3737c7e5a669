"""The committed results of `accuracy`, found by method and benchmark."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from benchmarks.accuracy import EXPERIMENTS, current_lines, jobs, settings_now

NOT_RUN = "–"
SAMPLE_SIZES = ("dev_rows", "variant_rows")
"""Streams that differ in these alone have the same test scores, with the task given."""


@dataclass
class Runs:
    """Finished streams that differ only in seed and order."""

    lines: list[dict[str, Any]]

    def __len__(self) -> int:
        return len(self.lines)

    def mean(self, metric: str = "score") -> float | None:
        values = [_figure(line, metric) for line in self.lines]
        known = [value for value in values if value is not None]
        return statistics.mean(known) if known and known == values else None

    def show(self, metric: str = "score", scale: float = 1, digits: int = 1) -> str:
        value = self.mean(metric)
        return NOT_RUN if value is None else f"{value / scale:z,.{digits}f}"

    def by_task(self, task: str) -> str:
        scores = [
            line.get("final", line["matrix"][-1])[line["tasks"].index(task)] for line in self.lines
        ]
        return f"{statistics.mean(scores):.1f}" if scores else NOT_RUN

    def on_learning(self, task: str) -> "Runs":
        """These streams, each scored by one task just after it was learned."""
        places = [(line, line["tasks"].index(task)) for line in self.lines]
        return Runs([line | {"score": line["matrix"][at][at]} for line, at in places])

    def in_order(self, order: int) -> "Runs":
        return Runs([line for line in self.lines if line["job"]["order"] == order])

    @property
    def costs(self) -> str:
        """Streams, trainable and stored millions of parameters, and examples kept."""
        sizes = [self.show(f"{kind}_parameters", 1e6) for kind in ("trainable", "stored")]
        return " | ".join([str(len(self)), *sizes, self.show("stored_examples", digits=0)])

    def paired_with(self, other: "Runs") -> "Runs":
        """Those of these streams whose seed and order the other has too."""
        return Runs([line for line in self.lines if any(_paired(line, o) for o in other.lines)])


class Search(NamedTuple):
    method: str
    preset: str
    setting: str
    chosen: float
    tried: dict[float, Runs]


class Results:
    def __init__(self, folder: Path) -> None:
        files = sorted(folder.glob("*.jsonl"))
        self.lines = [line for file in files for line in current_lines(file)]

    def __call__(self, method: str, benchmark: str, preset: str = "small", **changed: Any) -> Runs:
        def describe(job: dict[str, Any]) -> tuple[Any, ...]:
            its = {k: v for k, v in job.get("set", {}).items() if k not in SAMPLE_SIZES}
            return job["method"], job["benchmark"], job.get("preset", "small"), its

        wanted = method, benchmark, preset, changed
        return Runs([line for line in self.lines if describe(line["job"]) == wanted])

    def searches(self) -> list[Search]:
        """The streams without test scores, by method and by the last thing that their job sets."""
        found: dict[tuple[str, ...], Search] = {}
        for line in self.lines:
            job = line["job"]
            if not job.get("test", True):
                name, value = list(job["set"].items())[-1]
                what = job["method"], job.get("preset", "small"), name
                search = Search(*what, settings_now(job | {"set": {}})[name], {})
                found.setdefault((job["benchmark"], *what), search).tried[value] = Runs([line])
        return [found[key] for key in sorted(found)]

    def progress(self) -> dict[str, tuple[int, int]]:
        """For each experiment, its streams that are done, and all of them."""
        done = [line["job"] for line in self.lines]
        planned = yaml.safe_load(EXPERIMENTS.read_text())
        listed = {name: list(jobs(grids)) for name, grids in planned.items()}
        return {name: (sum(job in done for job in its), len(its)) for name, its in listed.items()}


def _figure(line: dict[str, Any], name: str) -> float | None:
    """A metric, or one of a method's own figures, as the mean over the tasks that have it."""
    notes = [notes[name] for notes in line.get("notes", ()) if name in notes]
    return statistics.mean(notes) if notes else (line["metrics"] | line).get(name)


def _paired(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """The order changes only `multi`'s shuffling, so one stream of it stands for all orders."""
    both = one["job"], other["job"]
    in_order = len({job.get("order") for job in both if job.get("method") != "multi"}) < 2
    return in_order and len({job.get("seed", 0) for job in both}) == 1
