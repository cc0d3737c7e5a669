"""Tables in the style of a paper: a row for each method, mean ± deviation, the best in bold."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.report.results import Result
from orchestrator.statistics import tables
from orchestrator.statistics.crossed import ALPHA
from orchestrator.statistics.study import Analysis
from orchestrator.statistics.tables import UNDEFINED, Table, conditions, metric, number, ranked

MARK = "†"
KEPT = "Rows kept are training rows that the model stores."
TEST = f"paired permutation test, Holm-corrected p ≤ {ALPHA}"


@dataclass(frozen=True)
class Column:
    """One metric of every method."""

    header: str
    values: Mapping[str, Sequence[float]]
    """The values of each method's runs."""
    means: Mapping[str, float | None]
    best: Callable[[Iterable[float]], float] = max
    """`max` or `min`, whichever picks the best mean."""
    marked: set[str] = field(default_factory=set)
    """The methods that differ significantly from the reference method."""

    def cell(self, method: str) -> str:
        if (mean := self.means.get(method)) is None:
            return UNDEFINED
        values = self.values[method]
        deviation = f" ± {number(statistics.stdev(values))}" if len(values) > 1 else ""
        return number(mean) + deviation + (MARK if method in self.marked else "")

    def leaders(self) -> list[str]:
        """The methods whose rounded mean equals the best. Empty if there is only one method."""
        means = {name: mean for name, mean in self.means.items() if mean is not None}
        top = number(self.best(means.values())) if len(means) > 1 else None
        return [name for name, mean in means.items() if number(mean) == top]


def job_tables(result: Result) -> list[Table]:
    """Three tables: each task's final score, the final metrics, and their means over the steps."""
    analysis = result.analysis
    if not (methods := ranked(analysis)):
        return []
    score, split = _score_column("Score", result), analysis["split"]
    by_task = [score, *(_task_column(task, analysis) for task in tables.task_names(analysis))]
    final = [score, *_metric_columns(tables.final_columns(analysis), methods)]
    over_steps = _metric_columns(tables.OVER_STEPS, methods)
    kept = {name: number(metric(m, "stored_examples"), ",.0f") for name, m in methods.items()}
    about = f"On {result.job.benchmark}. {conditions(analysis)} {_spread(analysis)} {KEPT}"
    tested = f"{about} {_significance(result)}"
    return [
        _table(f"Final {split} score of each task", "tasks", by_task, kept, tested),
        _table(f"Final {split} scores", "scores", final, kept, f"{tested} {tables.LCA}"),
        _table("Averaged over the steps", "steps", over_steps, kept, f"{tables.AVERAGED} {about}"),
    ]


def studies_table(studies: Sequence[Result]) -> Table:
    """The final scores of several studies with the same protocol, with a column for each."""
    benchmarks = [study.job.benchmark for study in studies]
    headers = [
        name if benchmarks.count(name) == 1 else f"{name} ({place})"
        for place, name in enumerate(benchmarks, 1)
    ]
    counts = defaultdict(list)
    for study in studies:
        for name, method in ranked(study.analysis).items():
            counts[name].append(metric(method, "stored_examples"))
    kept = {name: _range(_known(found)) for name, found in counts.items()}
    protocol = studies[0].job.protocol
    caption = [conditions({"protocol": protocol}), KEPT]
    for header, study in zip(headers, studies, strict=True):
        subset = f" ({study.job.subset})" if study.job.subset else ""
        caption += [f"{header}: {study.job.name}{subset}.", _spread(study.analysis)]
        caption += [f"It is tested against {study.job.against}."] if study.job.against else []
    has_reference = any(study.job.against for study in studies)
    rival = "the method tested against, or else " if has_reference else ""
    caption.append(
        f"The best is in bold. {MARK} marks a score that differs significantly from that of "
        f"{rival}its column's best ({TEST})."
    )
    columns = list(map(_score_column, headers, studies))
    return _table("Final test scores", f"studies-{protocol}", columns, kept, " ".join(caption))


def _table(
    title: str, name: str, columns: Sequence[Column], kept: Mapping[str, str], caption: str
) -> Table:
    columns = [column for column in columns if any(column.values.values())]
    rows = [[method, rows, *(c.cell(method) for c in columns)] for method, rows in kept.items()]
    bold = frozenset(
        (list(kept).index(method), place)
        for place, column in enumerate(columns, 2)
        for method in column.leaders()
    )
    header = ["Method", "Rows kept", *(column.header for column in columns)]
    return Table(title, header, rows, caption, name=name, bold=bold)


def _task_column(task: str, analysis: Analysis) -> Column:
    methods = ranked(analysis)
    finals = {
        name: _known(
            run[analysis["split"]][-1][run["tasks"].index(task)]
            for run in method["runs"]
            if task in run["tasks"]
        )
        for name, method in methods.items()
    }
    return Column(task, finals, {name: m["task_means"].get(task) for name, m in methods.items()})


def _metric_columns(headers: Mapping[str, str], methods: Mapping[str, Analysis]) -> list[Column]:
    return [
        Column(
            header,
            {k: _known(run["metrics"].get(name) for run in m["runs"]) for k, m in methods.items()},
            {label: metric(method, name) for label, method in methods.items()},
            min if name.endswith("forgetting") else max,
        )
        for name, header in headers.items()
    ]


def _score_column(header: str, result: Result) -> Column:
    """The column of final scores, with significant differences marked."""
    [column] = _metric_columns({"score": header}, ranked(result.analysis))
    reference = _reference(result)
    for pair in result.analysis["comparisons"]:
        if pair["significant"] and reference in (names := {pair["a"], pair["b"]}):
            column.marked.update(names - {reference})
    return column


def _reference(result: Result) -> str:
    """The method that the marks compare with: the one that the study tested, or else the best."""
    return result.job.against or next(iter(ranked(result.analysis)))


def _significance(result: Result) -> str:
    """The part of a caption that explains the bold type and the marks."""
    reference = _reference(result)
    pairs = [pair for pair in result.analysis["comparisons"] if reference in (pair["a"], pair["b"])]
    if not pairs:
        return ""
    if not any(pair["can_pass"] for pair in pairs):
        return "The best is in bold. There are too few runs for any difference to be significant."
    return (
        f"The best is in bold. {MARK} marks a Score that differs significantly from that of "
        f"{reference} ({TEST}). No other column is tested."
    )


def _spread(analysis: Analysis) -> str:
    """The part of a caption that says which runs the standard deviation is taken over."""
    runs = [method["runs"] for method in ranked(analysis).values()]
    if max(map(len, runs)) == 1:
        return "One run."
    orders = _range(len({tuple(run["tasks"]) for run in own}) for own in runs)
    seeds = _range(len({run["seed"] for run in own}) for own in runs)
    design = f"{_counted(orders, 'order')}, {_counted(seeds, 'seed')}"
    return f"Mean ± standard deviation over {_range(map(len, runs))} runs ({design})."


def _counted(count: str, noun: str) -> str:
    return f"{count} {noun}" if count == "1" else f"{count} {noun}s"


def _range(counts: Iterable[float]) -> str:
    """Format counts as "3 to 5", or as "3" if they are all equal."""
    ordered = sorted(counts)
    ends = dict.fromkeys(f"{count:,.0f}" for count in ordered[:1] + ordered[-1:])
    return " to ".join(ends) or UNDEFINED


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
