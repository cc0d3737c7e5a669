"""Recognising and splitting cells that hold slots, as BIO tags or as a list of spans."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from trainers.data.files.spans import is_span
from trainers.data.files.table import is_blank

_TAG = re.compile(r"O|[BIESLU]-\S+", re.IGNORECASE)
# The start of a list that was printed into a cell: `[` followed by a quote or a bracket.
_PRINTED_LIST = re.compile(r"""\[\s*['"{(\[\]]""")
# Group 1 is a quoted string. Group 2 matches if only spaces lie between it and the next string.
_QUOTED = re.compile(r"""('(?:\\.|[^'\\])*+'?|"(?:\\.|[^"\\])*+"?)(\s+(?=['"]))?""")


def is_tag(item: Any) -> bool:
    """Return whether the item is a tag such as `O` or `B-city`."""
    return isinstance(item, str) and bool(_TAG.fullmatch(item))


def cell_items(cell: Any) -> list[Any]:
    """Return a cell as a list. A string is parsed as a printed list, or else split at spaces."""
    if is_blank(cell):
        return []
    if not isinstance(cell, str):
        return list(cell) if isinstance(cell, list | tuple) else [cell]
    cell = cell.strip()
    if _PRINTED_LIST.match(cell):
        for parse in (json.loads, _python_list):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return list(parse(cell))
    return cell.split()


def _python_list(cell: str) -> Any:
    """Parse a list that Python or NumPy printed.

    NumPy prints `['to' 'Rome']` without commas, which Python would read as a single string.
    """
    with_commas = _QUOTED.sub(lambda match: match[1] + ("," if match[2] else ""), cell)
    return ast.literal_eval(with_commas)


def holds_slots(cell: Any) -> bool:
    """Return whether a cell clearly holds slots, because it has a span or several tags.

    A single tag is not enough, since an intent such as `e-mail` looks like one.
    """
    found = cell_items(cell)
    return any(map(is_span, found)) or (len(found) > 1 and all(map(is_tag, found)))
