"""The line style of each method, and the sizes of figures on screen and in print."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

PALETTE = ["#0072b2", "#e69f00", "#000000", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]
"""Okabe and Ito's colour-blind-safe palette, without yellow.

The first three also differ in grey.
"""
MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "X": "✖", "P": "✚", "*": "★"}
DASHES = ["-", "--", ":", "-."]


class Style(NamedTuple):
    colour: str
    marker: str = "o"
    dashes: str = "-"

    @property
    def line(self) -> dict[str, Any]:
        """The style as keyword arguments for Matplotlib."""
        return {"color": self.colour, "marker": self.marker, "linestyle": self.dashes}

    @property
    def sign(self) -> str:
        """The marker as a Unicode character, for the page's legends."""
        return MARKERS.get(self.marker, "━")


def styles_of(names: Iterable[str]) -> dict[str, Style]:
    """Give each name a style. The first 56 all differ in colour or in marker."""
    styles = map(Style, cycle(PALETTE), cycle(MARKERS), cycle(DASHES))
    return dict(zip(dict.fromkeys(names), styles, strict=False))


@dataclass(frozen=True)
class Layout:
    """The methods' styles and the figures' sizes in inches. The defaults suit the HTML page."""

    styles: Mapping[str, Style]
    width: float = 5.4
    height: float = 3
    full_width: float = 11.4
    """The width of a figure that has several panels."""
    panels: int = 5
    """The most panels in one row."""
    panel_height: float = 1.9

    def legend(self, methods: Iterable[str]) -> dict[str, Style]:
        return {name: self.styles[name] for name in methods}
