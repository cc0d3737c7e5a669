"""Reading NLU data in the Markdown format of Rasa 1 and 2."""

import re
from collections.abc import Iterator
from pathlib import Path

from trainers.data.files.columns import ReadOptions
from trainers.data.files.rasa.entities import example_row
from trainers.data.files.table import NoDataError, Row, Table
from trainers.data.files.text import has_line, read_text
from trainers.errors import InputError

SUFFIX = ".md"
_INTENT = re.compile(r"\s*##+\s*intent\s*:", re.IGNORECASE)
_SECTION = re.compile(r"##+\s*(intent|synonym|regex|lookup)\s*:(.*)", re.IGNORECASE)
# An HTML comment. Group 1 is empty if the file ends before the comment is closed.
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)


def holds_examples(path: Path) -> bool:
    """Return whether the file has an `## intent:` heading, unlike stories or documentation."""
    return has_line(path, _INTENT)


def read_markdown(path: Path, options: ReadOptions) -> Iterator[Table]:
    if not holds_examples(path):
        raise NoDataError(f"{path}: no '## intent:' heading, so this is not Rasa NLU data.")
    yield Table(str(path), _rows(path), has_user_columns=False)


def _rows(path: Path) -> Iterator[Row]:
    kind = name = ""
    for number, line in enumerate(_without_comments(path), 1):
        where = f"{path}, line {number}"
        if section := _SECTION.match(line):
            kind, name = section[1].lower(), section[2].strip()
        elif line.startswith("##") and kind:
            raise InputError(f"{where}: expected '## intent:', or a synonym, regex or lookup.")
        elif line.startswith(("-", "*", "+")):
            if not kind:
                raise InputError(f"{where}: an example must lie under an '## intent:' heading.")
            if kind == "intent" and line.strip("-*+"):
                yield example_row(where, line[1:], name)
        elif kind == "intent" and line and not line.startswith("#"):
            raise InputError(f"{where}: an example must start with '- '.")


def _without_comments(path: Path) -> list[str]:
    """Return the stripped lines without HTML comments, keeping the line numbers unchanged."""

    def line_breaks(comment: re.Match[str]) -> str:
        if not comment[1]:
            line = 1 + comment.string.count("\n", 0, comment.start())
            raise InputError(f"{path}, line {line}: the comment is not closed with '-->'.")
        return "\n" * comment[0].count("\n")

    return [line.strip() for line in _COMMENT.sub(line_breaks, read_text(path)).split("\n")]
