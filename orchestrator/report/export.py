"""A workspace's results as files: every number, as CSV and as Parquet."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.jobs import Job, Sweep
from orchestrator.report.results import Result
from orchestrator.statistics.study import Analysis

Row = dict[str, Any]
FORMULA_STARTS = ("=", "+", "-", "@")


def data_files(results: Sequence[Result]) -> dict[str, bytes]:
    """The contents of a CSV and a Parquet file for each kind of row, by file name."""
    found: dict[str, list[Row]] = defaultdict(list)
    for result in results:
        job = result.job
        about = {"job": job.name, "job_key": job.key, "protocol": job.protocol}
        for name, row in _rows(job, result.analysis):
            found[name].append(about | row | {"subset": job.subset})
    files: dict[str, bytes] = {}
    for name, rows in found.items():
        names = dict.fromkeys(column for row in rows for column in row)
        table = pa.table({column: _column([row.get(column) for row in rows]) for column in names})
        files |= {f"{name}.csv": _csv(table), f"{name}.parquet": _parquet(table)}
    return files


def _rows(job: Job, analysis: Analysis) -> Iterator[tuple[str, Row]]:
    """Yield each row of a job, with the name of the table that it belongs to."""
    for name, method in analysis["methods"].items():
        for kind, row in _method_rows(method, analysis["split"]):
            yield kind, {"method": name, **row}
    for pair in analysis["comparisons"]:
        yield "comparisons", _flat(pair)
    if job.sweep:
        yield from (("trials", row) for row in _trial_rows(job.sweep))
    for label, sweep in job.tuning.items():
        yield from (("trials", {"method": label, **row}) for row in _trial_rows(sweep))


def _method_rows(method: Analysis, split: str) -> Iterator[tuple[str, Row]]:
    if method["mean"] is None:
        return
    names = "mean", "ci95", "aopd", "mopd", "order_variance", "seed_variance"
    summary = _flat({name: method[name] for name in names})
    summary["worst_order_mean"] = method["worst_order"]["mean"]
    summary |= {name: found["mean"] for name, found in method["metrics"].items() if name != "score"}
    yield "methods", {"split": split, "runs": len(method["runs"]), **summary}
    for task, opd in method["opd"].items():
        yield (
            "tasks",
            {"split": split, "task": task, "mean": method["task_means"][task], "opd": opd},
        )
    yield from (("interference", {"split": split, **pair}) for pair in method["interference"])
    for run in method["runs"]:
        which = {"order": ",".join(run["tasks"]), "seed": run["seed"]}
        yield "runs", {**which, "split": split, **run["metrics"]}
        yield from (("scores", {**which, **row}) for row in _score_rows(run))


def _score_rows(run: Analysis) -> Iterator[Row]:
    tasks = run["tasks"]
    for step, (dev, test) in enumerate(zip(run["dev"], run["test"], strict=True)):
        for task, on_dev, on_test in zip(tasks, dev, test, strict=True):
            if on_dev is not None or on_test is not None:
                place = {"step": step + 1, "after": tasks[step], "task": task}
                yield {**place, "dev": on_dev, "test": on_test}


def _trial_rows(sweep: Sweep) -> Iterator[Row]:
    for trial in sweep.trials:
        values = trial.values if trial.state == "complete" else []
        yield {
            "number": trial.number,
            "state": trial.state,
            "best": trial.number == sweep.best,
            "pareto": trial.number in sweep.pareto,
            **dict(zip(sweep.objectives, values, strict=False)),
            **{f"params.{name}": value for name, value in trial.params.items()},
            "error": trial.error,
        }


def _flat(row: Row) -> Row:
    """Replace the row's `ci95` with the columns `ci95_low` and `ci95_high`."""
    low, high = row["ci95"] or (None, None)
    parts = (
        {"ci95_low": low, "ci95_high": high} if k == "ci95" else {k: v} for k, v in row.items()
    )
    return {name: value for part in parts for name, value in part.items()}


def _column(values: list[Any]) -> pa.Array:
    """An Arrow column of numbers or booleans. Any other or mixed values are converted to text."""
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds == {bool}:
        return pa.array(values, None if kinds else pa.float64())
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _csv(table: pa.Table) -> bytes:
    file = io.StringIO()
    rows = [table.column_names, *(row.values() for row in table.to_pylist())]
    csv.writer(file).writerows(map(_escape_formula, row) for row in rows)
    return file.getvalue().encode()


def _escape_formula(value: Any) -> Any:
    """Add a leading apostrophe to text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS)
    return f"'{value}" if risky else value


def _parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()
