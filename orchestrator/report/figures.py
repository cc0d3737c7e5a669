"""The Matplotlib style that all figures share, and their conversion to SVG."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

INK, MUTED, RULE = "#1c2430", "#5b6675", "#e3e7ed"
MAX_LABEL_LENGTH = 24
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Embed TrueType fonts, because publishers refuse Type 3.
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
    """Apply the shared style. Figures must be both drawn and saved within it.

    SVG text is kept as text, which the viewer's fonts draw, so warnings of missing glyphs are
    ignored.
    """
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


def short(name: str, most: int = MAX_LABEL_LENGTH) -> str:
    """Shorten a name to `most` characters by replacing its middle with an ellipsis."""
    tail = most * 3 // 8
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"
