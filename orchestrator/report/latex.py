"""A table as LaTeX, ready to paste into a paper, and no wider than its text."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from orchestrator.display import printable
from orchestrator.report.files import LATEX_START
from orchestrator.statistics.tables import Table

ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: "{" + sign + "}" for sign in "[*"},  # after \\, these would start its options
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
"""In letters of small type: the text of the `article` class, and the space between columns."""
LONGEST_CELL = 26
"""Longer words are wrapped."""
MOST_LINES = 32
"""Of one float, so that it fits a page with its caption."""
MOST_FLOATS = 16
"""TeX holds only so many that wait for a page."""
FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def escape(text: str) -> str:
    apart = re.sub(r"(?<=-)(?=-)|(?<=')(?=')", "\0", " ".join(printable(text).split()))
    return apart.translate(ESCAPES).replace("\0", "{}")  # or TeX would join them into one sign


def latex_file(tables: Iterable[Table]) -> bytes:
    floats = enumerate((text for table in tables for text in _floats(table)), 1)
    pieces = [text + "\n\\clearpage" * (count % MOST_FLOATS == 0) for count, text in floats]
    return ("\n\n".join([LATEX_START, *pieces]) + "\n").encode()


def _floats(table: Table) -> Iterator[str]:
    """Columns that do not fit go into a part below, and rows that do not into another float."""
    widths = _widths(table)
    parts = list(_parts(table, widths))
    lines = max(
        math.ceil(len(cell) / widths[i]) for row in table.rows for i, cell in enumerate(row)
    )
    size = max(1, (MOST_LINES - 3) // lines)
    floats: list[list[str]] = []
    used = MOST_LINES
    for start in range(0, len(table.rows), size):
        rows = range(start, min(start + size, len(table.rows)))
        for columns in parts:
            if (used := used + (height := lines * len(rows) + 3)) > MOST_LINES:
                floats, used = [*floats, []], height
            floats[-1].append(_tabular(table, rows, {index: widths[index] for index in columns}))
    captions = [f"{table.title}. {table.caption}", *[f"{table.title}, continued."] * len(floats)]
    return map(_float, floats, captions)


def _widths(table: Table) -> list[int]:
    """In letters. A header breaks between its words, and long words share what room is left."""
    widths = [
        max(1, *(len(row[index]) for row in table.rows), *map(len, name.split()))
        for index, name in enumerate(table.header)
    ]
    long = [index for index in table.words if widths[index] > LONGEST_CELL]
    room = LINE - sum(GAP + width * (index not in long) for index, width in enumerate(widths))
    most = max(LONGEST_CELL, room // max(len(long), 1))
    return [min(width, most) if index in long else width for index, width in enumerate(widths)]


def _parts(table: Table, widths: Sequence[int]) -> Iterator[list[int]]:
    """The columns of each part, which are about equally many. All parts begin with the first."""
    others = range(1, len(widths))
    for count in range(1, len(others) + 1):
        size = math.ceil(len(others) / count)
        parts = [[0, *others[start : start + size]] for start in range(0, len(others), size)]
        needed = max(sum(widths[index] + GAP for index in part) for part in parts)
        if needed <= 1.15 * LINE or size == 1:  # a little too wide is scaled down instead
            yield from parts
            return


def _tabular(table: Table, rows: range, widths: Mapping[int, int]) -> str:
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
            text = text.replace(r"$^\dagger$", r"\rlap{$^\dagger$}")  # digits stay aligned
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
