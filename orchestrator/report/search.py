"""Charts and tables of a search: its trials, its winner, and which settings mattered."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orchestrator.display import setting
from orchestrator.jobs import Sweep, Trial
from orchestrator.report.blocks import Block, Chart, Collapsible
from orchestrator.report.figures import INK, short, styled
from orchestrator.report.styles import PALETTE, Layout, Style
from orchestrator.statistics.tables import UNDEFINED, Table, chosen_table, final_table, number
from orchestrator.sweep.importance import importance

BLUE, ORANGE, GREY = PALETTE[0], PALETTE[1], "#a9b2bf"
TRIALS_SHOWN = 100


def search_charts(sweep: Sweep, layout: Layout) -> dict[str, Chart]:
    """The charts of a search, by the suffix of their file names."""
    charts = {}
    if sweep.completed():
        charts["history"] = _history(sweep, layout)
        if shares := importance(sweep):
            charts["importance"] = _importance_chart(shares, _objective(sweep, 0), layout)
        if len(sweep.objectives) > 1:
            charts["pareto"] = _pareto(sweep, layout)
    if any(trial.progress for trial in sweep.trials):
        charts["progress"] = _progress(sweep, layout)
    return charts


def search_blocks(sweep: Sweep, layout: Layout) -> Iterator[Block]:
    yield from search_charts(sweep, layout).values()
    if sweep.final:
        yield final_table(sweep.describe())
    if best := best_trial(sweep):
        rows = [[name, setting(value)] for name, value in best.params.items()]
        yield Table(f"Best settings on dev: trial {best.number}", ["Setting", "Value"], rows)
    yield Collapsible("Trials", [trials_table(sweep, TRIALS_SHOWN)], opened=not sweep.completed())


def best_trial(sweep: Sweep) -> Trial | None:
    return None if sweep.best is None else sweep.trials[sweep.best]


def tuning_blocks(searches: Mapping[str, Sweep], layout: Layout) -> Iterator[Block]:
    """What each arm of a study chose, and how its search went."""
    yield best_so_far(searches, layout)
    yield tuned_settings_table(searches)
    for label, sweep in searches.items():
        yield Collapsible(f"The tuning of {label}", list(search_blocks(sweep, layout)))


def tuned_settings_table(searches: Mapping[str, Sweep]) -> Table:
    return chosen_table({arm: sweep.describe_best()["params"] for arm, sweep in searches.items()})


@styled()
def best_so_far(searches: Mapping[str, Sweep], layout: Layout) -> Chart:
    figure, axes = _canvas(layout, "Trials", "Best dev score so far")
    legend = layout.legend(searches)
    for label, sweep in searches.items():
        values = [trial.values[0] if trial.values else np.nan for trial in sweep.trials]
        counts = range(1, len(values) + 1)
        axes.step(counts, np.fmax.accumulate(values), where="post", **legend[label].line)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    caption = "Scores are on the dev streams of the search, so the best one is optimistic."
    return Chart("Best score against the number of trials", figure, caption, legend)


def trials_table(sweep: Sweep, most: int | None = None) -> Table:
    trials = sweep.completed() + [trial for trial in sweep.trials if trial.state != "complete"]
    names, objectives = _names(trials), range(len(sweep.objectives))
    rows = [
        [str(trial.number), trial.state + (f": {trial.error[:120]}" if trial.error else "")]
        + [
            number(trial.values[i] if trial.state == "complete" else None, ",.2f")
            for i in objectives
        ]
        + [setting(trial.params.get(name, UNDEFINED)) for name in names]
        for trial in trials[:most]
    ]
    header = ["Trial", "State", *(_objective(sweep, i) for i in objectives), *names]
    caption = "" if len(rows) == len(trials) else f"{len(rows)} of {len(trials)} are shown."
    return Table("Trials on dev, the best first", header, rows, caption, (0, 1), "trials")


@styled()
def _history(sweep: Sweep, layout: Layout) -> Chart:
    trials = sorted(sweep.completed(), key=lambda trial: trial.number)
    numbers, values = [trial.number for trial in trials], [trial.values[0] for trial in trials]
    figure, axes = _canvas(layout, "Trial", f"{_objective(sweep, 0)} on dev")
    record = np.maximum.accumulate(values)
    legend = {"complete": Style(BLUE, "o", ""), "best so far": Style(ORANGE, "")}
    axes.step(numbers, record, where="post", **legend["best so far"].line)
    axes.plot(numbers, values, **legend["complete"].line)
    for state, style in ("pruned", Style(GREY, "v", "")), ("failed", Style(INK, "X", "")):
        if stopped := [trial.number for trial in sweep.trials if trial.state == state]:
            foot = axes.get_xaxis_transform()
            axes.plot(stopped, [0.025] * len(stopped), transform=foot, **style.line)
            legend[state] = style
    axes.margins(y=0.12)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    caption = "Trials that ended early have no value, and are marked along the bottom."
    return Chart("Search history", figure, caption if len(legend) > 2 else "", legend)


@styled()
def _importance_chart(shares: dict[str, float], objective: str, layout: Layout) -> Chart:
    figure, axes = _canvas(layout, f"Share of the variance in {objective.lower()}, %", "")
    figure.set_figheight(max(layout.height, 0.25 * len(shares)))
    bars = axes.barh(range(len(shares)), [100 * s for s in shares.values()], 0.6, color=BLUE)
    axes.bar_label(bars, fmt="%.0f", padding=3)
    axes.set_yticks(range(len(shares)), map(short, shares), color=INK)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    caption = "Optuna's fANOVA, over complete and pruned trials: a rough estimate below 30 trials."
    return Chart("Parameter importance", figure, caption)


@styled()
def _pareto(sweep: Sweep, layout: Layout) -> Chart:
    figure, axes = _canvas(
        layout, f"{_objective(sweep, 1)} on dev", f"{_objective(sweep, 0)} on dev"
    )
    points = {trial.number: (trial.values[1], trial.values[0]) for trial in sweep.completed()}
    legend = {"front": Style(ORANGE, "s"), "other trials": Style(GREY, "o", "")}
    axes.plot(*zip(*points.values(), strict=True), **legend["other trials"].line)
    front = sorted(sweep.pareto, key=points.__getitem__)
    axes.plot(*zip(*map(points.__getitem__, front), strict=True), **legend["front"].line)
    for trial in front:
        axes.annotate(str(trial), points[trial], (-5, 4), textcoords="offset points", ha="right")
    axes.margins(0.1)
    caption = "No trial beats a numbered one on both objectives."
    return Chart("Pareto front", figure, caption, legend)


@styled()
def _progress(sweep: Sweep, layout: Layout) -> Chart:
    figure, axes = _canvas(layout, "Tasks learned", "Dev value so far")
    legend = {"pruned": Style(GREY, "v", "--"), "complete": Style(BLUE), "best": Style(ORANGE, "s")}
    for layer, (kind, style) in enumerate(legend.items(), 2):
        for trial in sweep.trials:
            if trial.progress and kind == ("best" if trial.number == sweep.best else trial.state):
                done, values = zip(*trial.progress, strict=True)
                line = style.line if kind == "best" else dict(style.line, lw=1, alpha=0.6)
                axes.plot(done, values, markevery=[-1], zorder=layer, **line)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return Chart("Trials along the stream", figure, legend=legend)


def _canvas(layout: Layout, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(layout.width, layout.height))
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def _objective(sweep: Sweep, index: int) -> str:
    return list(sweep.objectives)[index].replace("_", " ").capitalize()


def _names(trials: Sequence[Trial]) -> list[str]:
    return sorted({name for trial in trials for name in trial.params})
