"""Text and tables as Markdown, for MLflow's descriptions and for model cards."""

import re

from orchestrator.display import printable
from orchestrator.statistics.tables import Table

_ACTIVE = re.compile(r"[\\`*\[\]|#~<>&@$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
"""Matches characters that could start markup, a link, a formula or an emoji."""


def escape(text: str) -> str:
    return _ACTIVE.sub(lambda sign: f"&#{ord(sign[0])};", " ".join(printable(text).split()))


def markdown_table(table: Table, gap: str = "") -> str:
    """Render a table.

    `gap` is added to each cell, for a viewer that leaves no space between columns.
    """
    rule = [":--" if index in table.words else "--:" for index in range(len(table.header))]
    rows = [[cell and escape(cell) + gap for cell in row] for row in (table.header, *table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
