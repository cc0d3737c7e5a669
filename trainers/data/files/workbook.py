"""Excel workbooks: every visible sheet that holds utterances."""

import logging
import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from trainers.data.files import limits
from trainers.data.files.columns import Wanted
from trainers.data.files.grid import named_rows, repeats_a_label
from trainers.data.files.splits import splits_among
from trainers.data.files.table import NoDataError, Table, unreadable
from trainers.errors import InputError

log = logging.getLogger(__name__)

_FILLED_CELL = re.compile(rb"<(?:\w+:)?c\s([^<>]*)(?<!/)>(?:\s*<(?:\w+:)?v>(\d{1,9})<)?")
_ADDRESS = re.compile(rb"""\br=["']([A-Za-z]{1,9})(\d{1,12})""")
_SHARED = re.compile(rb"""\bt=["']s["']""")
_ZEROS = re.compile(r"0+(?:\.(0+))?")
_ZEROS_IN_USE = re.compile(rb'formatCode="0[0.]+"|<(?:\w+:)?xf [^<>]*numFmtId="2"')  # 2 is 0.00

Places = dict[tuple[int, int], str]


def read_workbook(path: Path, wanted: Wanted) -> Iterator[Table]:
    tables, passed_over = {}, []
    for name, cells in _sheets(path):
        where = f"{path}, sheet {name!r}"
        rows = named_rows(where, enumerate(cells, 1), wanted)
        try:
            if first := next(rows, None):
                tables[name] = where, chain([first], rows)
        except NoDataError as error:
            if repeats_a_label(cells, wanted):
                raise InputError(f"{error} If the sheet holds no utterances, hide it.") from None
            passed_over.append(error)
    if passed_over and not tables:
        raise passed_over[0]
    for reason in passed_over:
        log.warning("Left out %s", reason)
    splits = splits_among(tables) if len(tables) > 1 else {}
    for name, table in tables.items():
        yield Table(*table, splits.get(name))


def _sheets(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    limits.check_size(path)
    damage = (BadZipFile, zlib.error, EOFError, RuntimeError, CalamineError)
    with unreadable(path, "an xlsx workbook", *damage):
        _check_expansion(path)
        padded = _padded_numbers(path)
        with CalamineWorkbook.from_path(path) as book:
            for sheet in book.sheets_metadata:
                if sheet.visible == SheetVisibleEnum.Visible:
                    yield sheet.name, _cells(book.get_sheet_by_name(sheet.name), padded[sheet.name])
                else:
                    log.warning("Left out %s, sheet %r: it is hidden.", path, sheet.name)


def _cells(sheet: CalamineSheet, padded: Places) -> list[list[str]]:
    """A label merged down several rows belongs to each of them."""
    cells = [list(map(_shown, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (down, across), shown in padded.items():
        cells[down][across] = shown
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return format(value, ".15g") if isinstance(value, float) else str(value)


def _padded_numbers(path: Path) -> dict[str, Places]:
    """Each sheet's numbers that a format fills out with zeros, as 7 to `007` or 1.1 to `1.10`.

    Calamine gives no formats. openpyxl does, but slowly, so only such a workbook is read twice.
    """
    found: dict[str, Places] = defaultdict(dict)
    with ZipFile(path) as archive:
        styles = (archive.read(name) for name in archive.namelist() if name.endswith("styles.xml"))
        if not any(map(_ZEROS_IN_USE.search, styles)):
            return found
    from openpyxl import load_workbook

    with (
        unreadable(path, "an xlsx workbook", Exception),
        warnings.catch_warnings(action="ignore"),  # of features that it would drop on saving
        closing(load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            for cell in chain.from_iterable(sheet.rows):
                if type(cell.value) in (int, float) and (
                    zeros := _ZEROS.fullmatch(cell.number_format)
                ):
                    shown = format(cell.value, f"0{len(zeros[0])}.{len(zeros[1] or '')}f")
                    if float(shown) == cell.value:  # rounding could merge two labels
                        found[sheet.title][cell.row - 1, cell.column - 1] = shown
    return found


def _check_expansion(path: Path) -> None:
    """Calamine holds a sheet as a full rectangle, with a copy of each shared string per cell.

    Running out of memory there aborts the process, so the cost is worked out first.
    """
    with ZipFile(path) as archive:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        limits.check(path, size, limits.FILE_BYTES, "bytes in an unpacked workbook")
        strings = [
            len(string)
            for member in members
            if member.filename.lower().endswith("sharedstrings.xml")
            for string in re.split(rb"<(?:\w+:)?si\b", archive.read(member))[1:]
        ]
        area = 0
        for member in members:
            height = width = 0
            for cell in _FILLED_CELL.finditer(archive.read(member)):
                if address := _ADDRESS.search(cell[1]):
                    width = max(width, _column_number(address[1]))
                    height = max(height, int(address[2]))
                if cell[2] and _SHARED.search(cell[1]) and int(cell[2]) < len(strings):
                    size += strings[int(cell[2])]
            area += height * width
    limits.check(path, area, limits.SHEET_CELLS, "cells, from A1 to each sheet's last filled cell")
    limits.check(path, size, limits.FILE_BYTES, "bytes in an unpacked workbook")


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + letter - ord("A") + 1
    return number
