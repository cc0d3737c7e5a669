"""The analysis of a study, as plain data: what `everlearn study --json` prints."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from orchestrator.statistics.crossed import ALPHA, FACTORS, Grid, holm, paired_p
from orchestrator.statistics.power import can_pass, compared, power_notes
from trainers.stream.metrics import mean
from trainers.stream.record import EvalSplit, Record

Analysis = dict[str, Any]


def analyse_study(arms: Mapping[str, Sequence[Record]], against: str | None = None) -> Analysis:
    """Summarise each arm's finished runs, and compare arms on the runs that both have.

    All pairs are compared, or else only the arm `against` with each of the others.
    """
    arms = {name: [run for run in runs if run.finished] for name, runs in arms.items()}
    split: EvalSplit = "test" if all(r.spec.test for runs in arms.values() for r in runs) else "dev"
    # The streams of a job share one protocol, since it is part of the job's key.
    protocol = next((run.spec.protocol for runs in arms.values() for run in runs), None)
    grids = {name: _metric_grids(runs, split) for name, runs in arms.items()}
    scores = {name: found.get("score", Grid({})) for name, found in grids.items()}
    comparisons = _compare(scores, against)
    possible = {(pair["a"], pair["b"]): pair["can_pass"] for pair in comparisons}
    return {
        "split": split,
        "protocol": protocol,
        "methods": {name: _describe(runs, grids[name], split) for name, runs in arms.items()},
        "comparisons": comparisons,
        "notes": [*_design_notes(scores), *power_notes(possible), *_split_notes(arms)],
    }


def _cell(run: Record) -> tuple[tuple[str, ...], int]:
    return run.spec.order, run.spec.seed


def _metric_grids(runs: Sequence[Record], split: EvalSplit) -> dict[str, Grid]:
    """A grid of the runs' values for each metric."""
    found: dict[str, dict] = defaultdict(dict)
    for run in runs:
        for name, value in run.metrics(split).items():
            found[name][_cell(run)] = value
    return {name: Grid(cells) for name, cells in found.items()}


def _estimate(grid: Grid, percentage: bool = False) -> Analysis:
    interval = grid.interval()
    if interval and percentage:
        interval = [max(interval[0], 0.0), min(interval[1], 100.0)]
    return {"mean": grid.mean, "ci95": interval}


def _describe(runs: Sequence[Record], grids: dict[str, Grid], split: EvalSplit) -> Analysis:
    """One arm's summary: its scores, its robustness to the order, and its task interference."""
    score = grids.get("score", Grid({}))
    orders: list[Analysis] = [
        {"tasks": list(order), "mean": m} for order, m in score.order_means().items()
    ]
    tasks = _tasks(runs, split)
    disparities = [task["opd"] for task in tasks.values()]
    aopd = mean(disparities)
    return {
        "runs": [run.summary() for run in runs],
        **_estimate(score, percentage=True),
        "aopd": aopd,
        "mopd": None if aopd is None else max(disparities),
        "opd": {name: task["opd"] for name, task in tasks.items()},
        "task_means": {name: task["mean"] for name, task in tasks.items()},
        "orders": orders,
        "worst_order": min(orders, key=lambda order: order["mean"], default=None),
        "order_variance": score.variance("orders"),
        "seed_variance": score.variance("seeds"),
        "metrics": {
            name: _estimate(grid, percentage=name.endswith(("score", "accuracy", "f1", "lca")))
            for name, grid in grids.items()
        },
        "interference": _interference(runs, split),
    }


def _tasks(runs: Sequence[Record], split: EvalSplit) -> dict[str, Analysis]:
    """Each task's mean final score, and its OPD: the range of its per-order means."""
    finals: dict[str, dict] = defaultdict(dict)
    for run in runs:
        for task, score in zip(run.spec.order, run.matrix(split)[-1], strict=True):
            finals[task][_cell(run)] = score
    found = {}
    for task in sorted(finals):
        grid = Grid(finals[task])
        means = grid.order_means().values()
        found[task] = {
            "mean": grid.mean,
            "opd": max(means) - min(means) if len(means) > 1 else None,
        }
    return found


def _interference(runs: Sequence[Record], split: EvalSplit) -> list[Analysis]:
    """How much each task's score drops while each other task is learned, the largest drop first."""
    drops: dict[tuple[str, str], dict] = defaultdict(dict)
    for run in runs:
        order = run.spec.order
        for learned, (before, after) in zip(order[1:], pairwise(run.matrix(split)), strict=True):
            for hurt, old, new in zip(order, before, after, strict=True):
                if old is not None and new is not None:
                    drops[learned, hurt][_cell(run)] = old - new
    found: list[Analysis] = [
        {"learned": learned, "hurt": hurt, "drop": mean(cells.values()), "runs": len(cells)}
        for (learned, hurt), cells in sorted(drops.items())
    ]
    return sorted(found, key=lambda pair: -pair["drop"])


def _compare(scores: Mapping[str, Grid], against: str | None) -> list[Analysis]:
    """The paired difference, interval and Holm-corrected test for each pair of arms."""
    pairs = {(a, b): scores[a] - scores[b] for a, b in compared(scores, against)}
    pairs = {names: differences for names, differences in pairs.items() if differences.cells}
    p_values = [paired_p(differences) for differences in pairs.values()]
    corrected, possible = holm(p_values), can_pass([grid.least_p() for grid in pairs.values()])
    return [
        {
            "a": a,
            "b": b,
            "pairs": len(grid.cells),
            "difference": grid.mean,
            "ci95": grid.interval(),
            **{factor: len(grid.groups(factor)) for factor in FACTORS},
            "p_permutation": grid.permutation_p(),
            "p": p,
            "p_holm": p_holm,
            "can_pass": passes,
            "significant": p_holm <= ALPHA,
        }
        for ((a, b), grid), p, p_holm, passes in zip(
            pairs.items(), p_values, corrected, possible, strict=True
        )
    ]


def _design_notes(scores: Mapping[str, Grid]) -> Iterator[str]:
    """Notes on how the orders, the seeds and any missing runs limit the conclusions."""
    everything = Grid({at: 0 for grid in scores.values() for at in grid.cells})
    orders, seeds = (len(everything.groups(factor)) for factor in FACTORS)
    if orders == seeds == 1:
        yield "One order and one seed give no interval and no measure of order robustness."
    elif seeds == 1:
        yield "With one seed, intervals and tests hold for that seed and its shots only."
    elif orders == 1:
        yield "With one order, intervals and tests hold for that order only, and there is no OPD."
    elif seeds == len(everything.cells):
        yield "Each run has a seed of its own, so OPD includes the effect of the seed."
    for name, grid in scores.items():
        if not grid.cells:
            yield f"{name} has no finished run with a score."
        elif len(grid.cells) < len(everything.cells):
            yield (
                f"{name} has {len(grid.cells)} of {len(everything.cells)} runs. Comparisons use "
                "the runs that both methods have, and OPD grows with the number of orders."
            )
    if same := [name for name, grid in scores.items() if grid.variance("orders") == 0]:
        names = ", ".join(same)
        yield f"The order changes nothing for {names}, so an interval there needs several seeds."


def _split_notes(arms: Mapping[str, Sequence[Record]]) -> Iterator[str]:
    """A note if `split_into` has assigned different intents to the tasks under each seed."""
    for runs in arms.values():
        labels = {(task, *own) for run in runs for task, own in run.closing.labels.items()}
        if len(labels) > len({task for task, *_ in labels}):
            yield (
                "Each seed assigns different intents to the tasks. A task's score and OPD are "
                "therefore those of an average draw of intents, and the seed variance includes "
                "the draw."
            )
            return
