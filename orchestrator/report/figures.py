"""The look that all figures share, and the heat map of one stream."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from orchestrator.report.blocks import HeatMap
from orchestrator.statistics.tables import number
from trainers.stream.record import Record, Scored

INK, MUTED, RULE = "#1c2430", "#5b6675", "#e3e7ed"
LONGEST_LABEL = 24
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "everlearn",
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "figure.constrained_layout.use": True,
    "axes.titlesize": 9.5,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#b8c0cc",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.7,
    "lines.markersize": 4,
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved under this. Text stays text, for the viewer's fonts to draw."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


@styled()
def svg(figure: Figure) -> str:
    """The figure as an `<svg>` element, which is also a valid file."""
    file = io.StringIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    text = file.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", re.sub(r">\s+<", "><", text[text.index("<svg") :]))


def short(name: str, most: int = LONGEST_LABEL) -> str:
    tail = most * 3 // 8
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


def shades(heat: HeatMap) -> list[list[tuple[str, str, str]]]:
    """Each cell's text, background and text colour."""
    known = [value for row in heat.values for value in row if value is not None]
    if heat.losses:  # at least five points wide, so that noise stays pale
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


def score_matrix(record: Record, split: Scored) -> HeatMap:
    return HeatMap(
        f"{split.capitalize()} scores along the stream",
        [stage.task for stage in record.stages],
        record.spec.order,
        record.matrix(split),
        "Each row is after learning that task; each column is the task scored.",
    )


@styled()
def matrix_figure(record: Record, split: Scored) -> Figure:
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
