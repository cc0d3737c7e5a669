"""Tagged tokens: CoNLL columns, and folders of `seq.in`, `seq.out` and `label`."""

import re
from collections.abc import Iterator
from itertools import groupby, islice, zip_longest
from pathlib import Path
from typing import Any

from trainers.data.files import limits
from trainers.data.files.columns import Wanted
from trainers.data.files.slots import is_tag
from trainers.data.files.table import Row, Table, is_blank
from trainers.data.files.text import read_lines
from trainers.errors import InputError

_INTENT = re.compile(r"#\s*(?:intent|label)\s*[=:](.*)", re.IGNORECASE)
_HEADING = re.compile(r"-DOCSTART-|(token|word)s?\s+(\w+\s+)*\w*(tag|label)s?$", re.IGNORECASE)
LINE_FILES = {"seq.in": "tokens", "seq.out": "slots", "label": "intent"}


def _fields(line: str) -> list[str]:
    """The columns of a token's line; none for a comment. `#` can be a token too."""
    fields = re.split(" *\t\\s*" if "\t" in line.strip() else " +", line.strip(" \t\n"))
    comment = line.startswith("#") and (_INTENT.match(line) or not is_tag(fields[-1]))
    return [] if comment or _HEADING.match(line) else fields


def looks_like_conll(path: Path, wanted: Wanted) -> bool:
    """Most lines hold a tag, and no header says that it is a table's label, such as `e-mail`."""
    top = islice(read_lines(path), limits.HEADER_LINES)
    lines = [fields for line in top if line.strip() and (fields := _fields(line))]
    if any("text" in found and len(found) > 1 for found in map(wanted.candidates, lines)):
        return False
    tagged = sum(len(line) > 1 and (is_tag(line[0]) or is_tag(line[-1])) for line in lines)
    return tagged > len(lines) / 2


def read_conll(path: Path, wanted: Wanted) -> Iterator[Table]:
    yield Table(str(path), _sentences(path, wanted), named_by_user=False)


def _sentences(path: Path, wanted: Wanted) -> Iterator[Row]:
    tag_first = None
    for blank, group in groupby(enumerate(read_lines(path), 1), lambda line: is_blank(line[1])):
        if blank:
            continue
        lines = list(islice(group, limits.UTTERANCE_CHARACTERS))
        where = f"{path}, line {lines[0][0]}"
        words = {number: fields for number, line in lines if (fields := _fields(line))}
        if not words:
            continue
        if tag_first is None:
            tag_first = sum(is_tag(w[0]) - is_tag(w[-1]) for w in words.values()) > 0
        rows = [fields[::-1] if tag_first else fields for fields in words.values()]
        fewest = min(map(len, rows))
        for number, fields in zip(words, rows, strict=True):
            if wanted.labels and (len(fields) < 2 or not is_tag(fields[-1])):
                raise InputError(
                    f"{path}, line {number}: expected a token and its tag, such as 'Paris B-city'."
                )
            if len(fields) > fewest > 1:
                raise InputError(
                    f"{path}, line {number}: more columns than the lines around it. "
                    "If a token holds a space, separate the columns with tabs."
                )
        numbered = all(len(row) > 2 and row[0] == str(n) for n, row in enumerate(rows, 1))
        cells: dict[str, Any] = {
            "tokens": [row[1 if numbered else 0] for row in rows],
            "slots": [row[-1] for row in rows],
        }
        if intents := [found[1] for _, line in lines if (found := _INTENT.match(line))]:
            cells["intent"] = intents
        yield Row(where, cells)


def is_line_folder(folder: Path) -> bool:
    return (folder / "seq.in").is_file()


def read_line_folder(folder: Path, wanted: Wanted) -> Iterator[Table]:
    names = [name for name in LINE_FILES if (folder / name).is_file()]
    if wanted.labels and len(names) == 1:
        raise InputError(f"{folder}: seq.in needs a 'seq.out' or a 'label' file beside it.")
    rows = _aligned(folder, names if wanted.labels else names[:1])
    yield Table(str(folder), rows, named_by_user=False)


def _aligned(folder: Path, names: list[str]) -> Iterator[Row]:
    files = zip_longest(*(read_lines(folder / name) for name in names), fillvalue="")
    for number, lines in enumerate(files, 1):
        blank = [name for name, line in zip(names, lines, strict=True) if is_blank(line)]
        if 0 < len(blank) < len(names):
            raise InputError(
                f"{folder / blank[0]}, line {number}: empty or missing, unlike the files beside it."
            )
        cells = {LINE_FILES[name]: line for name, line in zip(names, lines, strict=True)}
        if not blank:
            yield Row(f"{folder}, line {number}", cells)
