"""What the terminal shows: safe text, tables, and progress as live bars or as lines of a log."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from orchestrator.passwords import hide_passwords

if TYPE_CHECKING:
    from orchestrator.launch.channel import Status

MAX_BARS = 12
err = Console(stderr=True, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Replace control characters, with which text from a file could send commands to a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def setting(value: object) -> str:
    """Format a setting's value, with three significant digits for a float."""
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def settings_text(settings: Mapping[str, object]) -> str:
    """Format settings as `name=value, name=value`."""
    return ", ".join(f"{name}={setting(value)}" for name, value in settings.items())


def draw(header: Sequence[str], rows: Iterable[Iterable[str]], words: Container[int]) -> Table:
    """Build a Rich table in which no cell is read as markup.

    The columns numbered in `words` are aligned left, and the others right.
    """
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(
            plain(name), justify="left" if index in words else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def plain(text: str, style: str = "") -> Text:
    """Wrap text so that Rich prints it literally."""
    return Text(printable(text), style)


def say(text: str, style: str | None = None) -> None:
    """Print a message to standard error, with passwords hidden."""
    err.print(printable(hide_passwords(text)), style=style, soft_wrap=True)


def warn(text: str) -> None:
    say(text, "yellow")


warn_once = cache(warn)


class Display:
    """Live progress bars: one for the job, and one for each running stream."""

    def __init__(self) -> None:
        def text(field: str) -> TextColumn:
            return TextColumn(field, markup=False, table_column=Column(no_wrap=True))

        self.bars = Progress(
            text("{task.description}"),
            BarColumn(20),
            TimeElapsedColumn(),
            text("{task.fields[doing]}"),
            console=err,
            transient=True,
            refresh_per_second=2,
            disable=not err.is_terminal,
        )
        self.overall = self.bars.add_task("", total=None, doing="")
        self.rows: dict[str, TaskID] = {}

    def headline(self, text: str, done: int = 0, total: int | None = None, unit: str = "") -> None:
        """Update the job's bar."""
        doing = f"{done} of {total} {unit}" if total else ""
        self.bars.update(
            self.overall, description=printable(text), completed=done, total=total, doing=doing
        )

    def stream(self, key: str, name: str, order: Sequence[str], status: "Status") -> None:
        """Add, update or remove a stream's bar, according to its status."""
        if status.end:
            if key in self.rows:
                self.bars.remove_task(self.rows.pop(key))
            return
        count = len(order)
        if key not in self.rows and len(self.rows) < MAX_BARS:
            self.rows[key] = self.bars.add_task(printable(f"  {name}"), total=count, doing="")
        if key in self.rows:
            index = min(status.done - (status.phase == "saved"), count - 1)
            steps = f" {status.step}/{status.steps}" if status.steps else ""
            doing = f"{order[index]} ({index + 1}/{count}): {status.phase}{steps}"
            self.bars.update(self.rows[key], completed=status.done, doing=printable(doing))
