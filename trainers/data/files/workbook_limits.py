"""Checking how much memory a workbook would need, by scanning its XML before it is read.

Calamine holds a sheet as a full rectangle, with a copy of a shared string in every cell that uses
it. Running out of memory there aborts the process, so the size must be checked first.
"""

import re
from pathlib import Path
from xml.parsers import expat
from zipfile import ZipFile

from trainers.data.files import archives, limits

# The XML tags that identify a worksheet, the list of sheets, and the links between the two.
_NEEDED_PART = re.compile(rb"[<:](sheetData|sheets|Relationships)[\s>/]")
_ADDRESS = re.compile(r"([A-Za-z]{1,9})(\d{1,12})")


def check_expansion(path: Path) -> None:
    """Raise `InputError` if the workbook would be too large in memory.

    XML that no spreadsheet program would write raises `ExpatError` or `ValueError`.
    """
    with ZipFile(path) as archive:
        size = archives.checked_size(archive, "workbook")
        parts, string_lengths = [], []
        for member in archive.infolist():
            content = archive.read(member)
            if member.filename.lower().endswith("sharedstrings.xml"):
                string_lengths += _PartScanner(content).string_lengths
            elif _NEEDED_PART.search(content):
                parts.append(_PartScanner(content))
    size += sum(
        string_lengths[n]
        for part in parts
        for n in part.string_references
        if n < len(string_lengths)
    )
    area = sum(part.height * part.width for part in parts)
    limits.check(path, area, limits.SHEET_CELLS, "cells, from A1 to each sheet's last filled cell")
    limits.check(path, size, limits.FILE_BYTES, "bytes in an unpacked workbook")


class _PartScanner:
    """Scans one XML file of a workbook.

    For a sheet, it records the height, the width and the shared strings that the cells refer to.
    For the table of shared strings, it records their lengths.
    """

    def __init__(self, content: bytes) -> None:
        self.height = self.width = 0
        self.string_lengths: list[int] = []
        self.string_references: list[int] = []
        self._row = self._column = 0
        self._in_cell = self._shared = False
        self._sheets: set[str] = set()
        self._size = len(content)
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        parser.Parse(content, True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        """Handle an opening tag: `c` is a cell, `si` a shared string and `sst` their table.

        A row or cell without an address follows the one before it.
        """
        if self._in_cell:  # Only a cell with a child element has a value.
            self.height, self.width = max(self.height, self._row), max(self.width, self._column)
            return
        match tag.rpartition(":")[2]:
            case "c":
                self._in_cell, self._shared = True, attributes.get("t") == "s"
                self._column += 1
                if "r" in attributes:
                    self._row, self._column = _position(attributes["r"])
            case "row":
                self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            case "si":
                self.string_lengths.append(0)
            case "sst" if int(attributes.get("uniqueCount", 0)) > max(self._size, limits.ROWS):
                raise ValueError("it declares more strings than it can hold")
            case "sheet":
                self._register_sheet(
                    next((v for k, v in attributes.items() if k.endswith(":id")), "")
                )
            case "Relationship" if attributes.get("Type", "").endswith("/worksheet"):
                self._register_sheet(attributes.get("Target", "").rpartition("/")[2].lower())

    def _end(self, tag: str) -> None:
        if tag == "c" or tag.endswith(":c"):
            self._in_cell = self._shared = False

    def _text(self, text: str) -> None:
        if self._shared and text.strip().isdigit():
            self.string_references.append(int(text))
        elif self.string_lengths:
            self.string_lengths[-1] += len(text)

    def _register_sheet(self, sheet: str) -> None:
        """Refuse two sheets that point to the same XML file, whose size is counted only once."""
        if sheet and sheet in self._sheets:
            raise ValueError("two sheets share their cells")
        self._sheets.add(sheet)

    def _refuse_doctype(self, *_: object) -> None:
        raise ValueError("its XML has a document type")


def _position(address: str) -> tuple[int, int]:
    """Return the row and column of an address such as `B7`, counting from 1."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise ValueError(f"{address[:20]!r} is not a cell's address")
    column = 0
    for letter in parts[1].upper():
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(parts[2]), column
