"""Reading folders of `seq.in`, `seq.out` and `label`, which have an utterance on each line."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from trainers.data.files.columns import ReadOptions
from trainers.data.files.table import Row, Table, is_blank
from trainers.data.files.text import read_lines
from trainers.errors import InputError

LINE_FILES = {"seq.in": "tokens", "seq.out": "slots", "label": "intent"}
"""The column that each file provides."""


def is_line_folder(folder: Path) -> bool:
    return (folder / "seq.in").is_file()


def read_line_folder(folder: Path, options: ReadOptions) -> Iterator[Table]:
    names = [name for name in LINE_FILES if (folder / name).is_file()]
    if options.needs_labels and len(names) == 1:
        raise InputError(f"{folder}: seq.in needs a 'seq.out' or a 'label' file beside it.")
    rows = _parallel_rows(folder, names if options.needs_labels else names[:1])
    yield Table(str(folder), rows, has_user_columns=False)


def _parallel_rows(folder: Path, names: list[str]) -> Iterator[Row]:
    """Yield a row for each line number. A line must be blank in all of the files or in none."""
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
