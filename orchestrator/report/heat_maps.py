"""Heat maps of scores: their colours, and a stream's score matrix as a figure."""

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from orchestrator.report.blocks import HeatMap
from orchestrator.report.figures import INK, short, styled
from orchestrator.statistics.tables import number
from trainers.stream.record import EvalSplit, Record


def shades(heat: HeatMap) -> list[list[tuple[str, str, str]]]:
    """Each cell's text, background and text colour."""
    known = [value for row in heat.values for value in row if value is not None]
    if heat.losses:  # The scale spans at least ±5 points, so that noise stays pale.
        palette, high = "RdBu_r", max([5, *map(abs, known)])
        low = -high
    else:
        palette, high = "Blues", max([25, *known])
        low = max(min([high - 20, *known]) - 5, 0)

    def shade(value: float | None) -> tuple[str, str, str]:
        if value is None:
            return "", "#f8f9fb", INK
        colour = matplotlib.colormaps[palette](0.5 + 0.8 * ((value - low) / (high - low) - 0.5))
        light = np.dot(colour[:3], (0.3, 0.59, 0.11)) > 0.5
        return number(value), to_hex(colour), INK if light else "#ffffff"

    return [[shade(value) for value in row] for row in heat.values]


def score_matrix(record: Record, split: EvalSplit) -> HeatMap:
    return HeatMap(
        f"{split.capitalize()} scores along the stream",
        [stage.task for stage in record.stages],
        record.spec.order,
        record.matrix(split),
        "Each row is after learning that task; each column is the task scored.",
    )


@styled()
def matrix_figure(record: Record, split: EvalSplit) -> Figure:
    """A stream's score matrix, finished or not, as a figure of its own."""
    heat = score_matrix(record, split)
    figure = Figure(figsize=(2.8 + 0.55 * len(heat.columns), 1.9 + 0.4 * len(heat.rows)))
    axes = figure.subplots()
    for y, row in enumerate(shades(heat)):
        for x, (text, background, ink) in enumerate(row):
            axes.bar(x, 0.94, 0.96, y - 0.47, color=background)
            axes.text(x, y, text, color=ink, ha="center", va="center")
    axes.set_xticks(range(len(heat.columns)), map(short, heat.columns), rotation=35, ha="right")
    axes.set_yticks(range(len(heat.rows)), map(short, heat.rows))
    axes.set(title=f"{short(record.spec.method)}: {split} scores", frame_on=False)
    axes.set(xlabel="Task scored", ylabel="After learning")
    axes.margins(0)
    axes.invert_yaxis()
    axes.grid(False)
    return figure
