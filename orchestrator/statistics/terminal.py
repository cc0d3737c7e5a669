"""A study's tables for the terminal."""

from rich.console import Group, RenderableType

from orchestrator.display import draw, plain
from orchestrator.statistics.study import Analysis
from orchestrator.statistics.tables import Table, all_tables


def study_tables(analysis: Analysis) -> Group:
    parts = [part for table in all_tables(analysis) for part in _render(table)]
    return Group(*parts, *(plain(note, "yellow") for note in analysis["notes"]))


def _render(table: Table) -> list[RenderableType]:
    caption = [plain(table.caption, "dim")] if table.caption else []
    drawn = draw(table.header, table.rows, table.words)
    return [plain(table.title, "bold"), drawn, *caption, plain("")]
