"""Write docs/results.md from the committed results: python -m benchmarks.results_page"""

import json
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import yaml

from benchmarks.claims import ABLATED_TASKS, ABLATIONS, dcl_claims, ple_claims
from benchmarks.experiments import COMMANDS, FOLDER, result
from benchmarks.measure import RESULTS
from benchmarks.runs import Results
from orchestrator.jobs import Sweep
from orchestrator.statistics import tables
from orchestrator.sweep.importance import importance

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/results.md"


def mean(runs: Iterable[dict[str, float]], key: str) -> float:
    return statistics.mean(run[key] for run in runs)


def markdown(table: tables.Table) -> str:
    """One of the tables that `everlearn study` prints."""
    sides = ["---" if column in table.words else "--:" for column in range(len(table.header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (table.header, sides, *table.rows))


def interval(method: dict[str, Any], metric: str = "score") -> str:
    """A method's mean over a study's runs, with its 95% interval if it has one."""
    found = method["metrics"][metric]
    return tables.number(found["mean"]) + (
        f" {tables.span(found['ci95'])}" if found["ci95"] else ""
    )


def importances(sweep: dict[str, Any]) -> dict[str, float]:
    return importance(Sweep.model_validate({"trials": sweep["trials"]}))


def render() -> str:
    template = jinja2.Template(
        (HERE / "results.md.j2").read_text("utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    papers = yaml.safe_load((HERE / "papers.yaml").read_text())
    own, selection = (
        json.loads((RESULTS / f"{name}.json").read_text()) for name in ("own_data", "selection")
    )
    runs = Results(RESULTS)
    claims = {
        "PLE": ple_claims(runs, papers, result("ten-orders")),
        "DCL": dcl_claims(runs, papers),
    }
    data = {"runs": runs, "own": own, "selection": selection, "papers": papers, "claims": claims}
    data["not_run"] = [name for name in COMMANDS if not (FOLDER / f"{name}.json").exists()]
    helpers = {"markdown": markdown, "tables": tables, "mean": mean, "result": result}
    helpers |= {"interval": interval, "importances": importances}
    return template.render(**data, **helpers, ablations=ABLATIONS, four=ABLATED_TASKS)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
