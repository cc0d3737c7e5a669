"""Reading UTF-8 and UTF-16 text files, and reporting the line of any invalid bytes."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from trainers.data.files import limits
from trainers.data.files.table import reading_as
from trainers.errors import InputError

# Invalid bytes are decoded as surrogates, so that the error message can give their line.
DECODE_ERRORS = "surrogateescape"
# A NUL character or a surrogate shows that the input is binary or is in another encoding.
NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def _check_is_text(text: str, name: object, first_line: int) -> None:
    if found := NOT_TEXT.search(text):
        line = first_line + text.count("\n", 0, found.start())
        raise InputError(
            f"{name}, line {line}: not UTF-8 text. Save the file as UTF-8 (in Excel, 'CSV UTF-8')."
        )


def stream_lines(stream: IO[str], name: object) -> Iterator[str]:
    """Yield the lines with their endings. An overlong line is refused before it is fully read."""
    limit = limits.LINE_CHARACTERS
    for number, line in enumerate(iter(partial(stream.readline, limit + 1), ""), 1):
        _check_is_text(line, name, number)
        limits.check(f"{name}, line {number}", len(line), limit, "characters in a line")
        yield line


@contextmanager
def _decoded(file: Any, name: object, newline: str | None = None) -> Iterator[IO[str]]:
    """Decode a binary file as UTF-8, or as the UTF-16 of Excel's "Unicode Text".

    Legacy code pages are not supported, because a file does not say which one it uses.
    """
    with reading_as(name, "text", UnicodeError), file:
        yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), DECODE_ERRORS, newline)


def read_lines(path: Path, newline: str | None = None) -> Iterator[str]:
    with _decoded(path.open("rb"), path, newline) as stream:
        yield from stream_lines(stream, path)


def has_line(path: Path, start: re.Pattern[str]) -> bool:
    """Return whether any line starts with the pattern.

    Invalid bytes are ignored, since the file may not be a data file at all.
    """
    with _decoded(path.open("rb"), path) as stream:
        return any(map(start.match, iter(partial(stream.readline, limits.LINE_CHARACTERS), "")))


def read_text(path: Path) -> str:
    limits.check_size(path)
    return read_open_file(path.open("rb"), path)


def read_open_file(file: IO[bytes], name: object) -> str:
    """Return the whole text of an open binary file, and close the file."""
    with _decoded(file, name) as stream:
        text = stream.read()
    _check_is_text(text, name, 1)
    return text
