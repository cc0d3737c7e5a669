"""Write docs/results.md from the committed results: python -m benchmarks.results_page"""

import json
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml

from benchmarks.accuracy import current_lines, jobs, settings_now
from benchmarks.measure import RESULTS
from orchestrator.statistics import tables

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/results.md"
NOT_RUN = "–"
SAMPLE_SIZES = ("dev_rows", "variant_rows")
"""Streams that differ in these alone have the same test scores, with the task given."""
ABLATIONS: dict[str, dict[str, Any]] = {
    "whole": {},
    "w/o prefix": {"prefix_length": 0},
    "w/o memory": {"memory": "none"},
    "w/o TKT": {"teacher": False},
    "w/o PSR": {"memory": "random"},
    "w/o DWR": {"weighting": "fixed"},
}


@dataclass
class Runs:
    """Finished streams that differ only in seed and order."""

    lines: list[dict[str, Any]]

    def __len__(self) -> int:
        return len(self.lines)

    def mean(self, metric: str = "score") -> float | None:
        values = [line.get(metric, line["metrics"].get(metric)) for line in self.lines]
        return statistics.mean(values) if values and None not in values else None

    def show(self, metric: str = "score", scale: float = 1, digits: int = 1) -> str:
        value = self.mean(metric)
        return NOT_RUN if value is None else f"{value / scale:,.{digits}f}"

    def by_task(self, task: str) -> str:
        scores = [
            line.get("final", line["matrix"][-1])[line["tasks"].index(task)] for line in self.lines
        ]
        return f"{statistics.mean(scores):.1f}" if scores else NOT_RUN

    def note(self, name: str) -> str:
        """The mean of one of a method's own figures, over the tasks that have it."""
        values = [notes[name] for line in self.lines for notes in line["notes"] if name in notes]
        return f"{statistics.mean(values):.1f}" if values else NOT_RUN

    @property
    def costs(self) -> str:
        """Streams, trainable and stored millions of parameters, examples kept, and minutes."""
        sizes = [self.show(f"{kind}_parameters", 1e6) for kind in ("trainable", "stored")]
        rest = self.show("stored_examples", digits=0), self.show("training_seconds", 60)
        return " | ".join([str(len(self)), *sizes, *rest])

    def paired_with(self, other: "Runs") -> "Runs":
        """Those of these streams whose seed and order the other has too."""
        return Runs([line for line in self.lines if any(_paired(line, o) for o in other.lines)])


class Search(NamedTuple):
    method: str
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
        found: dict[tuple[str, str], Search] = {}
        for line in self.lines:
            job = line["job"]
            if not job.get("test", True):
                method, (name, value) = job["method"], list(job["set"].items())[-1]
                search = Search(method, name, settings_now(job | {"set": {}})[name], {})
                found.setdefault((method, name), search).tried[value] = Runs([line])
        return list(found.values())

    def progress(self) -> dict[str, tuple[int, int]]:
        """For each experiment, its streams that are done, and all of them."""
        done = [line["job"] for line in self.lines]
        planned = yaml.safe_load((HERE / "experiments.yaml").read_text())
        listed = {name: list(jobs(grids)) for name, grids in planned.items()}
        return {name: (sum(job in done for job in its), len(its)) for name, its in listed.items()}


def gap(ours: Runs, other: Runs, metric: str = "score") -> float | None:
    """The mean difference, over the seeds and orders that both have."""
    first, second = ours.paired_with(other).mean(metric), other.paired_with(ours).mean(metric)
    return None if first is None or second is None else first - second


def verdict(gaps: Iterable[float | None], least: float = 0) -> str:
    """On a claim that each of some differences is above `least`."""
    wanted: Sequence[float | None] = list(gaps)
    known = [value for value in wanted if value is not None]
    if known and min(known) <= least:
        return f"**failed** ({min(known):+.1f})"
    return f"held ({min(known):+.1f})" if len(known) == len(wanted) else "untested"


def mean(runs: Iterable[dict[str, float]], key: str) -> float:
    return statistics.mean(run[key] for run in runs)


def markdown(table: tables.Table) -> str:
    """One of the tables that `everlearn study` prints."""
    sides = ["---" if column in table.words else "--:" for column in range(len(table.header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (table.header, sides, *table.rows))


def _paired(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """The order changes only `multi`'s shuffling, so one stream of it stands for all orders."""
    both = one["job"], other["job"]
    in_order = len({job.get("order") for job in both if job.get("method") != "multi"}) < 2
    return in_order and len({job.get("seed", 0) for job in both}) == 1


def render() -> str:
    template = jinja2.Template(
        (HERE / "results.md.j2").read_text("utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    papers = yaml.safe_load((HERE / "papers.yaml").read_text())
    commands, own = (
        json.loads((RESULTS / f"{n}.json").read_text()) for n in ("commands", "own_data")
    )
    data = {"runs": Results(RESULTS), "commands": commands, "own": own, "papers": papers}
    helpers = {"gap": gap, "verdict": verdict, "markdown": markdown, "tables": tables}
    return template.render(**data, **helpers, mean=mean, ablations=ABLATIONS)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
