"""The blocks that the report's page is made of, besides tables. The template renders each kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from orchestrator.report.styles import Style
from orchestrator.statistics.tables import Table


@dataclass(frozen=True)
class Chart:
    """A Matplotlib figure with its title and caption."""

    title: str
    figure: Figure
    caption: str = ""
    legend: dict[str, Style] = field(default_factory=dict)
    """The page shows the legend as HTML, so that names of any length and script can wrap."""
    wide: bool = False


@dataclass(frozen=True)
class HeatMap:
    """A matrix whose cells are coloured by their values."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float | None]]
    caption: str = ""
    losses: bool = False
    """Colour losses red and gains blue, rather than scores from light to dark."""


@dataclass(frozen=True)
class Collapsible:
    """A group of blocks that opens on a click."""

    title: str
    blocks: Sequence["Block"]
    opened: bool = False


Block = Table | Chart | HeatMap | Collapsible
