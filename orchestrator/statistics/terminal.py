"""A study's tables for the terminal. Names go in as `Text`, so they are never read as markup."""

from rich import box
from rich import table as rich
from rich.console import Group, JustifyMethod, RenderableType
from rich.text import Text

from orchestrator.display import printable
from orchestrator.statistics.study import Analysis
from orchestrator.statistics.tables import Table, all_tables


def study_tables(analysis: Analysis) -> Group:
    parts = [part for table in all_tables(analysis) for part in _render(table)]
    return Group(*parts, *(_text(note, style="yellow") for note in analysis["notes"]))


def _render(table: Table) -> list[RenderableType]:
    drawn = rich.Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True, pad_edge=False)
    for index, name in enumerate(table.header):
        side: JustifyMethod = "left" if index in table.words else "right"
        drawn.add_column(_text(name), justify=side, overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_text, row))
    caption = [_text(table.caption, style="dim")] if table.caption else []
    return [_text(table.title, style="bold"), drawn, *caption, Text()]


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)
