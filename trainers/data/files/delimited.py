"""Reading CSV and TSV files. The separator is the one that gives the most convincing header."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, tee
from pathlib import Path

from trainers.data.files import limits
from trainers.data.files.columns import ReadOptions
from trainers.data.files.grid import HeaderScore, Line, find_header, is_filled, named_rows
from trainers.data.files.table import Table
from trainers.data.files.text import read_lines
from trainers.errors import InputError

# The NUL character never occurs in the text, so it reads each line as one cell. It comes first in
# order to win the tie when a file has a single column, whose commas are then part of the text.
_SEPARATORS = "\0,\t;|"


def read_delimited(path: Path, options: ReadOptions) -> Iterator[Table]:
    top = list(islice(read_lines(path), limits.HEADER_LINES))
    separator = max(_SEPARATORS, key=lambda separator: _best_header(top, separator, options))
    quoted = separator not in "\0\t" or _follows_quoting(path, separator)
    lines = _parse_rows(path, separator, quoted=quoted)
    yield Table(str(path), named_rows(str(path), lines, options, strict_width=True))


def _best_header(top: list[str], separator: str, options: ReadOptions) -> HeaderScore:
    """Score the best header that the first lines have when they are split at `separator`."""
    rows: list[list[str]] = []
    with suppress(csv.Error):  # `_parse_rows` reports the error later, with its row number.
        rows.extend(csv.reader(top, delimiter=separator, skipinitialspace=True))
    return find_header(filter(is_filled, rows), options)


def _follows_quoting(path: Path, separator: str) -> bool:
    """Return whether the whole file is valid under CSV's quoting rules.

    Spreadsheets quote TSV cells in that way, but most scripts write quotes as ordinary characters.
    """
    try:
        lines = _parse_rows(path, separator, quoted=True)
        return not any(separator in cell and "\n" in cell for _, cells in lines for cell in cells)
    except InputError:
        return False


def _parse_rows(path: Path, separator: str, *, quoted: bool) -> Iterator[Line]:
    """Yield each row's cells with the row number that a spreadsheet would show."""
    lines, copies = tee(read_lines(path))
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    number = lines_read = 0
    try:
        for number, cells in enumerate(reader, 1):
            record_lines = list(islice(copies, reader.line_num - lines_read))
            if len(record_lines) > 1 and _has_stray_quote(record_lines, cells, separator):
                raise InputError(
                    f"{path}, line {lines_read + 1}: a quote opens here and closes on line "
                    f"{reader.line_num}, but these lines look like separate rows. Remove the "
                    "quote. If they are one text, save the table as xlsx or JSON."
                )
            lines_read = reader.line_num
            yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: {error}. Check that every quote is closed, "
            'and that a quote inside quotes is written twice ("").'
        ) from None


def _has_stray_quote(lines: list[str], cells: list[str], separator: str) -> bool:
    """Return whether a record of several lines is really separate rows, joined by a stray quote.

    That is assumed if most of its lines have as many separators as a row, and these do not look
    like the punctuation of ordinary sentences.
    """
    lines = [line for line in lines if line.strip()]
    rows = sum(line.count(separator) == len(cells) - 1 for line in lines)
    if len(cells) < 2 or rows <= len(lines) / 2 or any('"' in c for c in cells if "\n" in c):
        return False
    # A space next to the quotes shows a table that was typed with a space after each separator.
    spaced = f'{separator} "' in lines[0] or f'"{separator} ' in lines[-1]
    # Otherwise a separator counts only if neither a space nor three digits (1,000) follow it.
    unlike_prose = re.escape(separator) + ("" if spaced else r"(?!\s|\d{3}\b)")
    found = sum(len(re.findall(unlike_prose, cell)) for cell in cells if "\n" in cell)
    return found >= len(lines) - 1
