"""What a page is made of, besides tables. The template has a macro for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from orchestrator.report.styles import Style
from orchestrator.statistics.tables import Table


@dataclass(frozen=True)
class Chart:
    title: str
    figure: Figure
    caption: str = ""
    legend: dict[str, Style] = field(default_factory=dict)
    """In the page, the browser sets it, as it can wrap names of any length and script."""
    wide: bool = False


@dataclass(frozen=True)
class HeatMap:
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float | None]]
    caption: str = ""
    losses: bool = False
    """Colour losses red and gains blue, rather than scores from light to dark."""


@dataclass(frozen=True)
class Fold:
    """Blocks that open on a click."""

    title: str
    blocks: Sequence["Block"]
    opened: bool = False


Block = Table | Chart | HeatMap | Fold
