"""Parsing JSON text, with line numbers in the error messages."""

import json
import re
from collections.abc import Iterator
from typing import Any

from trainers.data.files.table import error_location
from trainers.errors import InputError

_SPACE = re.compile(r"\s*")


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and refuse a key that occurs twice with different values."""
    cells: dict[str, Any] = {}
    for key, value in pairs:
        if cells.setdefault(key, value) != value:
            raise InputError(f"the key {key[:80]!r} occurs twice in one object.")
    return cells


# Numbers stay as they were written: the label 1.10 is not the label 1.1.
_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=str,
    parse_constant=lambda _: None,
    object_pairs_hook=_object_with_unique_keys,
)


def json_values(text: str, path: object, line: int = 1) -> Iterator[tuple[str, Any]]:
    """Yield the location and value of each top-level JSON value in the text.

    Several values are allowed because many `.json` files are really JSON Lines. `line` is the
    number of the text's first line.
    """
    start = end = 0
    while space := _SPACE.match(text, end):
        if space.end() == len(text):
            return
        line += text.count("\n", start, space.end())
        start = space.end()
        where = f"{path}, line {line}"
        try:
            with error_location(where):
                value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line += text.count("\n", start, error.pos)
            raise InputError(f"{path}, line {line}: not valid JSON: {error.msg}.") from None
        except RecursionError:
            raise InputError(f"{where}: the JSON is nested too deeply.") from None
        yield where, value
