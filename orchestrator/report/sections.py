"""Chooses the blocks that the page shows for a run, a study and a sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.report import charts
from orchestrator.report.blocks import Block, Collapsible
from orchestrator.report.details import interference_map, run_details
from orchestrator.report.heat_maps import score_matrix
from orchestrator.report.results import Result
from orchestrator.report.search import search_blocks, tuning_blocks
from orchestrator.report.styles import Layout
from orchestrator.statistics import tables
from orchestrator.statistics.study import Analysis
from orchestrator.statistics.tables import Table, ranked
from trainers.stream.record import EvalSplit, Record


def job_blocks(result: Result) -> Iterator[Block]:
    """The blocks of a job's section. A job that is not `detailed` has none."""
    job, layout = result.job, Layout(result.styles)
    if not result.detailed:
        return
    runs = [run for found in result.arms.values() for run in found]
    if job.sweep:
        yield from search_blocks(job.sweep, layout)
    if job.tuning:
        yield Collapsible("Tuning", list(tuning_blocks(job.tuning, layout)), opened=True)
    if not ranked(result.analysis):
        return
    if job.sweep:
        title = "Confirmation on test, with fresh orders and seeds"
        yield Collapsible(title, list(_study(result, layout, opened=False)), opened=True)
    elif len(runs) == 1:
        yield from _run(runs[0], result, layout)
    else:
        yield from _study(result, layout, opened=True)


def _run(run: Record, result: Result, layout: Layout) -> Iterator[Block]:
    analysis = result.analysis
    yield from (charts.step_scores(analysis, layout), score_matrix(run, analysis["split"]))
    yield tables.scores_table(analysis)
    yield from (charts.learning_curves(result.arms, layout), tables.costs_table(analysis))
    if len(run.stages) > 1:
        yield charts.task_curves(analysis, layout)
    yield from run_details(run, analysis["split"])
    yield from tables.variant_tables(analysis)
    yield Collapsible("Settings", [_settings(run)])


def _study(result: Result, layout: Layout, opened: bool) -> Iterator[Block]:
    analysis = result.analysis
    yield from (charts.step_scores(analysis, layout), charts.spread(analysis, layout))
    yield from (tables.scores_table(analysis), tables.robustness_table(analysis))
    yield charts.task_curves(analysis, layout)
    yield from (tables.comparisons_table(analysis), tables.tasks_table(analysis))
    yield from (charts.learning_curves(result.arms, layout), tables.costs_table(analysis))
    yield from tables.variant_tables(analysis)
    for place, (name, method) in enumerate(ranked(analysis).items()):
        blocks = list(_method(result.arms[name], method, analysis["split"]))
        yield Collapsible(f"Inside {name}", blocks, opened=opened and place == 0)


def _method(runs: Sequence[Record], method: Analysis, split: EvalSplit) -> Iterator[Block]:
    """The blocks about one method of a study."""
    worst = tuple(method["worst_order"]["tasks"])
    run = min((run for run in runs if run.spec.order == worst), key=lambda run: run.spec.seed)
    which = "the worst order" if method["order_variance"] else "one order"
    title = f"{split.capitalize()} scores in {which}, seed {run.spec.seed}"
    yield replace(score_matrix(run, split), title=title)
    if any(pair["drop"] for pair in method["interference"]):
        yield interference_map(method)
    yield from run_details(runs[0], split)
    yield Collapsible("Settings", [_settings(run)])


def _settings(run: Record) -> Table:
    spec = run.spec
    found = {"method": spec.method, "target": spec.target, "protocol": spec.protocol}
    found |= {**spec.settings, "device": run.device}
    found |= {"backbone revision": spec.revision, "code digest": spec.code}
    rows = [[name, str(value)] for name, value in found.items()]
    return Table("", ["Setting", "Value"], rows, words=(0, 1))
