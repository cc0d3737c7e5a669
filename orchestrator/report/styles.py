"""How a method is drawn, and how large a figure is on a screen and on paper."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

PALETTE = ["#0072b2", "#e69f00", "#000000", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]
"""Okabe and Ito's, for the colour-blind, without its yellow. The first three differ in grey too."""
MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "X": "✖", "P": "✚", "*": "★"}
DASHES = ["-", "--", ":", "-."]


class Style(NamedTuple):
    colour: str
    marker: str = "o"
    dashes: str = "-"

    @property
    def line(self) -> dict[str, Any]:
        """As Matplotlib's keywords."""
        return {"color": self.colour, "marker": self.marker, "linestyle": self.dashes}

    @property
    def sign(self) -> str:
        """Its marker as a letter."""
        return MARKERS.get(self.marker, "━")


def styles_of(names: Iterable[str]) -> dict[str, Style]:
    """The first 56 names differ in colour or in marker."""
    styles = map(Style, cycle(PALETTE), cycle(MARKERS), cycle(DASHES))
    return dict(zip(dict.fromkeys(names), styles, strict=False))


@dataclass(frozen=True)
class Look:
    """Sizes are in inches, and by default those of the page."""

    styles: Mapping[str, Style]
    width: float = 5.4
    height: float = 3
    full_width: float = 11.4
    """Of a figure that has several panels."""
    panels: int = 5
    """In a row."""
    panel_height: float = 1.9

    def legend(self, methods: Iterable[str]) -> dict[str, Style]:
        return {name: self.styles[name] for name in methods}
