"""Prints results to standard output. All other messages go to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console

from orchestrator.display import draw, plain

out = Console(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160
)


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False), flush=True)


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], words: int = 1
) -> None:
    """Print a table whose first `words` columns hold text and whose other columns hold numbers."""
    cells = (map(_cell, row) for row in rows)
    out.print(plain(title, "bold"), draw(header, cells, range(words)), "")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:z,.1f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "–" if value is None else str(value)
