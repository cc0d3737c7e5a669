"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from orchestrator.display import err, printable

__all__ = ["err", "out", "print_json", "print_table"]

out = Console(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160
)


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False), flush=True)


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], words: int = 1
) -> None:
    """The first `words` columns hold words, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(_cell(name), justify="left" if index < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    out.print(Text(printable(title), style="bold"), table, "")


def _cell(value: Any) -> Text:
    if isinstance(value, float):
        return Text(f"{value:z,.1f}")
    if isinstance(value, int) and not isinstance(value, bool):
        return Text(f"{value:,}")
    return Text("–" if value is None else printable(str(value)))
