"""The charts that compare methods, and the t-SNE plot of one model's features."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orchestrator.report.blocks import Chart
from orchestrator.report.figures import INK, short, styled
from orchestrator.report.styles import Layout, Style, styles_of
from orchestrator.statistics.study import Analysis
from orchestrator.statistics.tables import conditions, ranked, task_names
from trainers.stream.record import Features, Record

MAX_PANELS = 30
POINTS_PER_TASK = 12
BANDS = "Lines are means, and bands go from the lowest run to the highest."


@styled()
def step_scores(analysis: Analysis, layout: Layout) -> Chart:
    """Each method's mean score on the tasks so far, against the number of tasks learned."""
    methods, split = ranked(analysis), analysis["split"]
    figure = Figure(figsize=(layout.width, layout.height))
    axes, legend = figure.subplots(), layout.legend(methods)
    for name, method in methods.items():
        points: dict[float, list[float]] = defaultdict(list)
        for run in method["runs"]:
            for done, score in enumerate(run["step_scores"], 1):
                if score is not None:
                    points[done].append(score)
        _band(axes, points, legend[name], len(legend))
    _scale(axes)
    axes.set(xlabel="Tasks learned", ylabel=f"Mean {split} score so far")
    caption = f"{conditions(analysis)} {_bands(analysis)}".strip()
    return Chart(f"Mean {split} score on the tasks learned", figure, caption, legend)


@styled()
def spread(analysis: Analysis, layout: Layout) -> Chart:
    """Each method's final score in each order, with its mean and 95% interval."""
    methods = ranked(analysis)
    colour = {name: style.colour for name, style in layout.legend(methods).items()}
    figure = Figure(figsize=(layout.width, max(layout.height, 0.7 + 0.36 * len(methods))))
    axes = figure.subplots()
    for y, (name, method) in enumerate(methods.items()):
        means = [order["mean"] for order in method["orders"]]
        heights = np.linspace(y - 0.26, y - 0.04, len(means) + 2)[1:-1]
        axes.plot(means, heights, "o", color=colour[name], alpha=0.65, markersize=5.5, mew=0)
        if method["ci95"]:
            axes.plot(method["ci95"], [y + 0.15] * 2, color=colour[name], linewidth=2.5)
        axes.plot(method["mean"], y + 0.15, "D", color=INK, markeredgecolor="white", markersize=6)
    axes.set_yticks(range(len(methods)), map(short, methods), color=INK)
    axes.set(ylim=(len(methods) - 0.4, -0.6), xlabel=f"Final {analysis['split']} score")
    axes.grid(False, axis="y")
    caption = "A dot for each order, averaged over seeds; below, the mean and its 95% interval."
    return Chart("Methods, and their spread over orders", figure, caption)


@styled()
def learning_curves(arms: Mapping[str, Sequence[Record]], layout: Layout) -> Chart:
    """Dev scores during training.

    The x-axis counts tasks, because the number of optimiser steps differs between methods and
    orders.
    """
    figure = Figure(figsize=(layout.width, layout.height))
    axes, legend = figure.subplots(), layout.legend(arms)
    for name, runs in arms.items():
        points = defaultdict(list)
        for run in runs:
            for x, score in _resampled_curve(run):
                points[x].append(score)
        _band(axes, points, legend[name], len(legend), POINTS_PER_TASK)
    _scale(axes)
    axes.set(xlabel="Tasks learned", ylabel="Dev score on the tasks so far")
    caption = BANDS if any(len(runs) > 1 for runs in arms.values()) else ""
    return Chart("Learning curves on dev", figure, caption, legend)


def _resampled_curve(run: Record) -> list[tuple[float, float]]:
    """A run's learning curve, interpolated onto a grid that all runs share."""
    points = [
        (done + (step / stage.steps if stage.steps else 1), score)
        for done, stage in enumerate(run.stages)
        for step, score in stage.curve
    ]
    if not points:
        return []
    places, scores = np.array(points).T
    grid = np.arange(math.ceil(places[0] * POINTS_PER_TASK), places[-1] * POINTS_PER_TASK + 0.5)
    grid /= POINTS_PER_TASK
    return list(zip(grid, np.interp(grid, places, scores), strict=True))


@styled()
def task_curves(analysis: Analysis, layout: Layout) -> Chart:
    """A panel for each task, with its score against the number of tasks learned after it."""
    names, legend = task_names(analysis), layout.legend(ranked(analysis))
    tasks = names[:MAX_PANELS]
    rows = math.ceil(len(tasks) / layout.panels)
    per_row = math.ceil(len(tasks) / rows)
    figure = Figure(figsize=(layout.full_width, 0.4 + layout.panel_height * rows))
    figure.set_layout_engine("constrained", hspace=0.08, wspace=0.05)
    for index, task in enumerate(tasks, 1):
        axes = figure.add_subplot(rows, per_row, index)
        for name, method in ranked(analysis).items():
            points: dict[float, list[float]] = defaultdict(list)
            for run in (run for run in method["runs"] if task in run["tasks"]):
                place = run["tasks"].index(task)
                for since, row in enumerate(run[analysis["split"]][place:]):
                    if row[place] is not None:
                        points[since].append(row[place])
            _band(axes, points, legend[name], len(legend), math.ceil(len(names) / 3))
        _scale(axes, ticks=4)
        axes.set(
            title=short(task, round(10 * layout.full_width / layout.panels) + 2),
            xlim=(-0.3, len(names) - 0.7),
        )
        axes.grid(False, axis="x")
    # Only the middle panel of the bottom row, and of the left column, gets an axis label.
    bottom = min((rows - 1) * per_row + per_row // 2, len(tasks) - 1)
    left = (rows - 1) // 2 * per_row
    figure.axes[bottom].set_xlabel("Tasks learned since")
    figure.axes[left].set_ylabel(f"{analysis['split'].capitalize()} score")
    if caption := _bands(analysis):
        caption += " Only orders that put a task early reach the right of its panel."
    if tasks != names:
        caption += f" The first {len(tasks)} of {len(names)} tasks are shown."
    title = f"Each task's {analysis['split']} score after it is learned"
    return Chart(title, figure, caption, legend, wide=True)


def _bands(analysis: Analysis) -> str:
    return BANDS if any(len(m["runs"]) > 1 for m in analysis["methods"].values()) else ""


def _band(
    axes: Axes, points: Mapping[float, Sequence[float]], style: Style, series: int, every: int = 1
) -> None:
    """Draw the mean of the values at each x, and a band from their minimum to their maximum.

    The band is paler the more `series` the chart has. Markers are `every` points apart, and end on
    the last point.
    """
    places = sorted(points)
    low, middle, high = ([f(points[x]) for x in places] for f in (np.min, np.mean, np.max))
    shade = min(0.14, 0.55 / series)
    axes.fill_between(places, low, high, color=style.colour, alpha=shade, linewidth=0)
    axes.plot(places, middle, markevery=((len(places) - 1) % every, every), **style.line)


def _scale(axes: Axes, ticks: int = 6) -> None:
    """Keep the y-axis within 0 to 100, and at least five points high so that noise looks flat."""
    low, high = axes.get_ylim()
    extra = max(5 - (high - low), 0) / 2
    axes.set_ylim(max(low - extra, -0.9), min(high + extra, 100.9))
    axes.xaxis.set_major_locator(MaxNLocator(2 * ticks - 2, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]))


@styled()
def feature_map(task: str, features: Features) -> Chart:
    """A t-SNE plot of a task's features, coloured by intent."""
    from sklearn.manifold import TSNE

    points, labels = np.array(features.points), np.array(features.labels)
    perplexity = min(25, (len(points) - 1) / 3)
    placed = TSNE(perplexity=perplexity, max_iter=400, random_state=0).fit_transform(points)
    figure = Figure(figsize=(Layout.width, 3.3))
    axes, legend = figure.subplots(), styles_of(sorted(set(features.labels)))
    for label, style in legend.items():
        x, y = placed[labels == label].round(2).T
        axes.plot(x, y, style.marker, color=style.colour, markersize=5, mew=0)
    axes.set_axis_off()
    caption = "Features of the weakest task in the first run's final model, by true intent."
    return Chart(f"t-SNE of {task}", figure, caption, legend)
