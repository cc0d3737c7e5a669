"""Streaming unlabelled utterances, which are the input of `predict`."""

import io
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from trainers.data.files import contents, limits
from trainers.data.files.column_names import TEXT_ROLES
from trainers.data.files.columns import ReadOptions
from trainers.data.files.examples import cells_by_role, options_for, utterance
from trainers.data.files.formats import READERS, locate, read_tables
from trainers.data.files.rasa import markdown
from trainers.data.files.sources import find_sources
from trainers.data.files.table import Table, error_location, reading_as
from trainers.data.files.text import DECODE_ERRORS, read_lines, stream_lines
from trainers.data.spec import Columns
from trainers.errors import InputError


def read_utterances(source: str, columns: Columns = Columns()) -> Iterator[str]:  # noqa: B008
    """Yield a text for each line of standard input (`-`) or plain text, or each row of a table."""
    with reading_as(source, "utterances", OSError):
        if source == "-":
            yield from _standard_input()
        elif _is_plain_text(path := locate(source), columns):
            yield from _plain_lines(read_lines(path, newline="\n"), source)
        else:
            options = ReadOptions(columns, needs_labels=False)
            files = [file for found in find_sources([path]) for file, _ in found.parts]
            if not files:
                raise InputError(f"{source}: no data files found.")
            for file in files:
                for table in read_tables(file, options):
                    yield from _texts(table, options_for(table, options))


def _is_plain_text(path: Path, columns: Columns) -> bool:
    """Return whether the file has one utterance on each line, rather than a structured format."""
    if not path.exists() or path.is_dir():
        return False
    suffix = path.suffix.lower()
    if suffix == markdown.SUFFIX:
        return not (path.is_file() and markdown.holds_examples(path))
    return columns.text_column is None if suffix == ".txt" else suffix not in READERS


def _standard_input() -> Iterator[str]:
    stream = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", DECODE_ERRORS, newline="\n")
    try:
        yield from _plain_lines(stream_lines(stream, "standard input"), "standard input")
    finally:
        if not stream.closed:
            stream.detach()  # Otherwise, garbage collection would close standard input.


def _plain_lines(lines: Iterable[str], name: str) -> Iterator[str]:
    """Yield each line without its ending.

    Lines end at line feeds, so that the output lines up with the input under `wc -l` and `paste`.
    Carriage returns end lines only if the input has no line feed at all.
    """
    for number, line in enumerate(lines, 1):
        texts = [line.rstrip("\r\n")]
        if number == 1 and not line.endswith("\n"):
            texts = line.removesuffix("\r").split("\r")
        longest = max(map(len, texts))
        limits.check(f"{name}, line {number}", longest, limits.UTTERANCE_CHARACTERS, "characters")
        yield from texts


def _texts(table: Table, options: ReadOptions) -> Iterator[str]:
    """Yield a table's utterances, with the layout chosen from its first rows."""
    rows = iter(table.rows)
    if not (top := list(islice(rows, limits.HEADER_LINES))):
        return
    with error_location(top[0].where):
        layout = contents.refine_for_utterances(options.layout(top[0].cells), top)
    names = [layout[role] for role in TEXT_ROLES if role in layout]
    for row in chain(top, rows):
        with error_location(row.where):
            if not any(name in row.cells for name in names):
                raise InputError(f"no {names[0]!r}, unlike the rows before.")
            for cells in cells_by_role(row, layout):
                yield utterance(cells).strip()
