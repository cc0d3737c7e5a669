"""Renders tables as LaTeX floats, split where needed to fit the page of a paper."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from orchestrator.display import printable
from orchestrator.report.files import LATEX_START
from orchestrator.statistics.tables import Table

ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: "{" + sign + "}" for sign in "[*"},  # After \\, these would start its options.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "→": r"$\rightarrow$",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        "†": r"$^\dagger$",
        "–": "--",
        "\ufffd": "?",
    }
)
LINE, GAP = 76, 2
"""The text width of the `article` class, and the gap between columns, in small characters."""
MAX_CELL_WIDTH = 26
"""Text columns wider than this many characters may be wrapped."""
MAX_LINES = 32
"""The most lines in one float, so that it fits on a page with its caption."""
MAX_FLOATS = 16
"""The most floats before a page break. TeX can hold only a limited number of unplaced floats."""
FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
"""Scales a table down if it is wider than the line."""


def escape(text: str) -> str:
    apart = re.sub(r"(?<=-)(?=-)|(?<=')(?=')", "\0", " ".join(printable(text).split()))
    # `{}` keeps TeX from joining -- or '' into one character.
    return apart.translate(ESCAPES).replace("\0", "{}")


def latex_file(tables: Iterable[Table]) -> bytes:
    floats = [text for table in tables for text in _floats(table)]
    pieces = [
        text if count % MAX_FLOATS else f"{text}\n\\clearpage"
        for count, text in enumerate(floats, 1)
    ]
    return ("\n\n".join([LATEX_START, *pieces]) + "\n").encode()


def _floats(table: Table) -> Iterator[str]:
    """Split a table into floats.

    Extra columns go into a part below, and extra rows into a new float.
    """
    widths = _widths(table)
    parts = list(_parts(widths))
    lines = max(
        math.ceil(len(cell) / widths[i]) for row in table.rows for i, cell in enumerate(row)
    )
    size = max(1, (MAX_LINES - 3) // lines)
    floats: list[list[str]] = []
    used = MAX_LINES
    for start in range(0, len(table.rows), size):
        rows = range(start, min(start + size, len(table.rows)))
        for columns in parts:
            height = lines * len(rows) + 3  # The header and the rules take three lines.
            if used + height > MAX_LINES:
                floats.append([])
                used = 0
            used += height
            floats[-1].append(_tabular(table, rows, {index: widths[index] for index in columns}))
    captions = [f"{table.title}. {table.caption}", *[f"{table.title}, continued."] * len(floats)]
    return map(_float, floats, captions)


def _widths(table: Table) -> list[int]:
    """The width of each column in characters.

    Headers wrap between words, and long text columns share the width that is left.
    """
    widths = [
        max(1, *(len(row[index]) for row in table.rows), *map(len, name.split()))
        for index, name in enumerate(table.header)
    ]
    long = [index for index in table.words if widths[index] > MAX_CELL_WIDTH]
    room = LINE - sum(GAP + width * (index not in long) for index, width in enumerate(widths))
    most = max(MAX_CELL_WIDTH, room // max(len(long), 1))
    return [min(width, most) if index in long else width for index, width in enumerate(widths)]


def _parts(widths: Sequence[int]) -> Iterator[list[int]]:
    """Divide the columns into the fewest parts that fit. Every part repeats the first column."""
    others = range(1, len(widths))
    for count in range(1, len(others) + 1):
        size = math.ceil(len(others) / count)
        parts = [[0, *others[start : start + size]] for start in range(0, len(others), size)]
        needed = max(sum(widths[index] + GAP for index in part) for part in parts)
        # A part that is only a little too wide is scaled down instead of being split.
        if needed <= 1.15 * LINE or size == 1:
            yield from parts
            return


def _tabular(table: Table, rows: range, widths: Mapping[int, int]) -> str:
    """One `tabular` with these rows, and with the columns in `widths`."""

    def kind(index: int) -> str:
        if index not in table.words:
            return "r"
        fits = all(len(row[index]) <= widths[index] for row in table.rows)
        return "l" if fits else f"p{{{widths[index] / 2}em}}"

    def heading(index: int) -> str:
        name = table.header[index]
        if len(name) <= widths[index]:
            return escape(name)
        words = r"\\".join(map(escape, name.split()))
        return rf"\shortstack[{'l' if index in table.words else 'r'}]{{{words}\strut}}"

    def cell(row: int, index: int) -> str:
        text = escape(table.rows[row][index])
        if index not in table.words:
            text = re.sub(r"(?<![\w-])-(?=\d)", "$-$", text)
            # Give the dagger no width, so that the digits stay aligned.
            text = text.replace(r"$^\dagger$", r"\rlap{$^\dagger$}")
        return rf"\textbf{{{text}}}" if (row, index) in table.bold else text

    header = " & ".join(map(heading, widths)) + r" \\"
    body = [" & ".join(cell(row, index) for index in widths) + r" \\" for row in rows]
    start = rf"\begin{{tabular}}{{{''.join(map(kind, widths))}}}"
    lines = [FIT, start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}}"]
    return "\n".join(lines)


def _float(tabulars: Sequence[str], caption: str) -> str:
    return "\n".join(
        [
            *(r"\begin{table}[tp]", r"\centering", rf"\caption{{{escape(caption)}}}"),
            r"\small\setlength{\tabcolsep}{4pt}",
            r"\providecommand{\resizebox}[3]{#3}% graphicx has the one that scales",
            *(rf"\medskip{chr(10)}{tabular}\par" for tabular in tabulars),
            r"\end{table}",
        ]
    )
