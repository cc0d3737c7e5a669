"""Reading Excel workbooks."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from trainers.data.files import archives, limits
from trainers.data.files.columns import ReadOptions
from trainers.data.files.grid import has_repeated_intent, named_rows
from trainers.data.files.splits import splits_among
from trainers.data.files.table import NoDataError, Table, reading_as
from trainers.data.files.workbook_limits import check_expansion
from trainers.errors import InputError

log = logging.getLogger(__name__)

# A number format that pads with zeros, such as `000` or `0.00`. Group 1 is the decimal places.
_ZERO_FORMAT = re.compile(r"0{1,100}(?:\.(0{1,100}))?")
# Such a format in styles.xml, either defined there or as the built-in format 2, which is `0.00`.
_ZERO_FORMAT_IN_STYLES = re.compile(rb'formatCode="0[0.]+"|<(?:\w+:)?xf [^<>]*numFmtId="2"')

Grid = list[list[str]]
CellPosition = tuple[int, int]


def read_workbook(path: Path, options: ReadOptions) -> Iterator[Table]:
    """Yield a table for each visible sheet that holds utterances, and warn about the others."""
    tables, skipped = {}, []
    for name, cells in _sheets(path):
        where = f"{path}, sheet {name[:80]!r}"
        rows = named_rows(where, enumerate(cells, 1), options)
        try:
            if first := next(rows, None):
                tables[name] = where, chain([first], rows)
        except NoDataError as error:
            if has_repeated_intent(cells, options):
                raise InputError(f"{error} If the sheet holds no utterances, hide it.") from None
            skipped.append(error)
    if skipped and not tables:
        raise skipped[0]
    for reason in skipped:
        log.warning("Left out %s", reason)
    splits = splits_among(tables) if len(tables) > 1 else {}
    for name, table in tables.items():
        yield Table(*table, splits.get(name))


def _sheets(path: Path) -> Iterator[tuple[str, Grid]]:
    """Yield the name of each visible sheet, and its cells as strings."""
    limits.check_size(path)
    with reading_as(path, "an xlsx workbook", *archives.ZIP_ERRORS, ExpatError, CalamineError):
        check_expansion(path)
        with CalamineWorkbook.from_path(path) as book, _open_for_formats(path) as formats:
            for sheet_info in book.sheets_metadata:
                if sheet_info.visible != SheetVisibleEnum.Visible:
                    log.warning("Left out %s, sheet %r: it is hidden.", path, sheet_info.name)
                    continue
                sheet = book.get_sheet_by_name(sheet_info.name)
                cells = _cells(sheet)
                if formats and any(cells):
                    with reading_as(path, "an xlsx workbook", Exception):
                        _pad_numbers(cells, formats[sheet_info.name])
                _fill_merged(cells, sheet.merged_cell_ranges or [])
                yield sheet_info.name, cells


def _cells(sheet: CalamineSheet) -> Grid:
    """Return a sheet's cells as strings. An empty row becomes an empty list."""
    rows = sheet.to_python(skip_empty_area=False)
    return [[] if row.count("") == len(row) else list(map(_cell_text, row)) for row in rows]


def _cell_text(value: Any) -> str:
    """Write a value as Excel shows it by default, with at most 15 significant digits."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    return format(value, ".15g") if isinstance(value, float) else str(value)


def _fill_merged(cells: Grid, ranges: Sequence[tuple[CellPosition, CellPosition]]) -> None:
    """Copy the value of a cell that is merged down several rows into each non-empty one."""
    width = max(map(len, cells), default=0)
    last_row: dict[int, int] = {}
    for (top, left), (bottom, _) in sorted(ranges):
        if top <= last_row.get(left, -1):
            raise ValueError(f"merged cells overlap in row {top + 1}")
        last_row[left] = bottom
        if left < width and top < len(cells) and cells[top]:
            for row in filter(None, cells[top + 1 : bottom + 1]):
                row[left] = cells[top][left]


@contextmanager
def _open_for_formats(path: Path) -> Iterator[Any]:
    """Open the workbook with openpyxl if a number format pads with zeros, or else give None.

    Calamine does not report number formats. openpyxl does, but it is slow, so only such a workbook
    is read twice.
    """
    with ZipFile(path) as archive:
        styles = (archive.read(name) for name in archive.namelist() if name.endswith("styles.xml"))
        needed = any(map(_ZERO_FORMAT_IN_STYLES.search, styles))
    if not needed:
        yield None
        return
    from openpyxl import load_workbook

    with reading_as(path, "an xlsx workbook", Exception), warnings.catch_warnings(action="ignore"):
        book = load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        yield book


def _pad_numbers(cells: Grid, sheet: Any) -> None:
    """Rewrite 7 as `007`, or 1.1 as `1.10`, wherever the cell's number format shows it so."""
    rows = sheet.iter_rows(max_row=len(cells), max_col=max(map(len, cells)))
    # openpyxl warns about features that it would lose on saving, but nothing is saved here.
    with warnings.catch_warnings(action="ignore"):
        for texts, row in zip(cells, rows, strict=False):
            for place, cell in enumerate(row if texts else ()):
                if type(cell.value) in (int, float) and (
                    zeros := _ZERO_FORMAT.fullmatch(cell.number_format)
                ):
                    shown = format(cell.value, f"0{len(zeros[0])}.{len(zeros[1] or '')}f")
                    if float(shown) == cell.value:  # Rounding could merge two labels.
                        texts[place] = shown
