"""Write docs/results.md from the committed results: python -m benchmarks.results_page"""

import json
import statistics
from collections.abc import Iterable
from pathlib import Path

import jinja2
import yaml

from benchmarks.claims import ABLATED_TASKS, ABLATIONS, dcl_claims, ple_claims
from benchmarks.measure import RESULTS
from benchmarks.runs import Results
from orchestrator.statistics import tables

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/results.md"


def mean(runs: Iterable[dict[str, float]], key: str) -> float:
    return statistics.mean(run[key] for run in runs)


def markdown(table: tables.Table) -> str:
    """One of the tables that `everlearn study` prints."""
    sides = ["---" if column in table.words else "--:" for column in range(len(table.header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (table.header, sides, *table.rows))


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
    runs = Results(RESULTS)
    claims = {"PLE": ple_claims(runs, papers, commands["study"]), "DCL": dcl_claims(runs, papers)}
    data = {"runs": runs, "commands": commands, "own": own, "papers": papers, "claims": claims}
    helpers = {"markdown": markdown, "tables": tables, "mean": mean}
    return template.render(**data, **helpers, ablations=ABLATIONS, four=ABLATED_TASKS)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
