"""Write docs/results.md from the committed results: python -m benchmarks.results_page"""

import json
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2

from benchmarks.claims import claims_of
from benchmarks.experiments import result
from benchmarks.measure import RESULTS
from orchestrator.jobs import Sweep
from orchestrator.statistics import tables
from orchestrator.sweep.importance import importance

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/results.md"


def mean(runs: Iterable[dict[str, float]], key: str) -> float:
    return statistics.mean(run[key] for run in runs)


def interval(method: dict[str, Any], metric: str = "score") -> str:
    """A method's mean over a study's runs, with its 95% interval if it has one."""
    found = method["metrics"][metric]
    span = f" {tables.span(found['ci95'])}" if found["ci95"] else ""
    return tables.number(found["mean"]) + span


def importances(sweep: dict[str, Any]) -> dict[str, float]:
    return importance(Sweep.model_validate({"trials": sweep["trials"]}))


def verdicts(study: str) -> Iterator[tuple[str, ...]]:
    """For each claim: its text, the paper's difference, ours with its interval, and the verdict."""
    for claim in claims_of(study):
        ours, verdict = "", "not run"
        if claim.methods:
            differences = claim.differences(result(study))
            ci95 = differences.interval()
            ours, verdict = f"{differences.mean:+z.1f} {tables.span(ci95)}", claim.verdict(ci95)
        yield claim.text, "" if claim.paper is None else f"{claim.paper:+.1f}", ours, verdict


def render() -> str:
    template = jinja2.Template(
        (HERE / "results.md.j2").read_text("utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    names = "own_data", "selection"
    data = {name: json.loads((RESULTS / f"{name}.json").read_text()) for name in names}
    helpers = {each.__name__: each for each in (result, mean, interval, importances, verdicts)}
    return template.render(**data, **helpers, tables=tables)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
