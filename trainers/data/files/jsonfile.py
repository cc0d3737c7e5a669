"""Reading JSON Lines, and JSON in the shapes that data sets and pandas commonly use."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainers.data.files.column_names import LABEL_ROLES, WEAK_RANK
from trainers.data.files.columns import ReadOptions
from trainers.data.files.exports import exported_rows
from trainers.data.files.grid import distinct_names, find_header
from trainers.data.files.jsontext import json_values
from trainers.data.files.splits import split_from_name
from trainers.data.files.table import NoDataError, Row, Table
from trainers.data.files.text import read_lines, read_text
from trainers.errors import InputError

# Keys such as `label_names` or `authors`, whose lists of strings are metadata and not utterances.
_METADATA_KEY = re.compile(
    "((label|intent|class|slot|entity|tag)_?)?(labels|intents|classes|categories|entities|slots"
    "|tags|names|types|list|columns|fields|features|languages?|locales|authors?|sources|licen[cs]es?"
    "|keywords|domains|notes)",
    re.IGNORECASE,
)


def read_json_lines(path: Path, options: ReadOptions) -> Iterator[Table]:
    first = next((line for line in read_lines(path) if line.strip()), "")
    # A first line that starts with `[{`, or has only a bracket, is ordinary JSON.
    if re.match(r"\s*(\[\s*\{|[\[{]\s*$)", first):
        yield from read_json(path, options)
        return
    rows = (
        _row(where, value, options)
        for number, line in enumerate(read_lines(path), 1)
        for where, value in json_values(line.rstrip(), path, number)
    )
    yield Table(str(path), rows)


def read_json(path: Path, options: ReadOptions) -> Iterator[Table]:
    """Read a `.json` file, which may hold JSON Lines, another tool's export or a table."""
    values = list(json_values(read_text(path), path))
    if len(values) != 1:
        yield Table(str(path), (_row(where, value, options) for where, value in values))
    elif (rows := exported_rows(str(path), values[0][1])) is not None:
        yield Table(str(path), rows, has_user_columns=False)
    else:
        yield from _tables(str(path), values[0][1], options)


def _row(where: str, value: Any, options: ReadOptions) -> Row:
    """Convert an object, a bare string or a `[text, intent]` pair into a row."""
    text = options.columns.text_column or "text"
    match value:
        case dict():
            return Row(where, value)
        case str():
            return Row(where, {text: value})
        case [str(utterance), intent]:
            return Row(where, {text: utterance, options.columns.intent_column or "intent": intent})
    raise InputError(f"{where}: expected an object with a text and an intent.")


def _tables(
    where: str, value: Any, options: ReadOptions, keys: tuple[str, ...] = ()
) -> Iterator[Table]:
    """Recognise the shape of a JSON value and yield its tables. docs/data-formats.md lists them.

    `keys` is the path from the document to the value. A key such as `test` names the rows' split.
    """
    records: list[Any]
    match value:
        case {"rasa_nlu_data": {"common_examples": list(records)}}:
            pass
        case {"columns": list(names), "data": [list(), *_] as cells}:
            records = _records_from_lists(where, names, cells)
        case [[str(), *_] as names, *cells] if _is_header(where, names, options):
            records = _records_from_lists(where, names, cells)
        case list():
            records = value
        case dict() if _is_record_or_columns(where, value, options):
            records = _records_from_columns(where, value)
        case dict() if parts := _keys_with_rows(value, nested=bool(keys)):
            _check_other_keys(where, value, parts, options)
            for key in parts:
                yield from _tables(f"{where}, {key[:80]!r}", value[key], options, (*keys, key))
            return
        case dict() if value and all(isinstance(texts, list) for texts in value.values()):
            # Each key is an intent that lists its utterances.
            records = [[text, intent] for intent, texts in value.items() for text in texts]
        case dict() if value and all(isinstance(record, dict) for record in value.values()):
            # Each key is a row's index, as in pandas' `orient="index"`.
            records = list(value.values())
        case _:
            raise NoDataError(f"{where}: expected a list of objects with a text and an intent.")
    rows = (_row(f"{where}, row {n}", record, options) for n, record in enumerate(records, 1))
    yield Table(where, rows, next(filter(None, map(split_from_name, keys)), None))


def _is_header(where: str, names: list[Any], options: ReadOptions) -> bool:
    """Return whether the first list in a list of lists holds column names rather than data."""
    header = find_header([[str(name) for name in names]], options)
    if len(names) == 2 and header.exactness <= -2 * WEAK_RANK:
        raise _ambiguity_error(where, "the first pair could be a header or an example")
    return header.roles > 1


def _ambiguity_error(where: str, doubt: str) -> InputError:
    return InputError(
        f"{where}: {doubt}. Name the columns with --set text_column=NAME "
        "--set intent_column=NAME, or save a list of objects."
    )


def _records_from_lists(where: str, names: list[Any], rows: list[Any]) -> list[dict[str, Any]]:
    """Pair the values in each row with the column names."""
    for number, cells in enumerate(rows, 1):
        if not isinstance(cells, list) or len(cells) != len(names):
            raise InputError(f"{where}, row {number}: expected a list of {len(names)} values.")
    names = distinct_names(list(map(str, names)))
    return [dict(zip(names, cells, strict=True)) for cells in rows]


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value[:1])


def _is_record_or_columns(where: str, value: dict[str, Any], options: ReadOptions) -> bool:
    """Return whether an object's keys are column names, so that it is one row or a table.

    They are not in `{"examples": [{...}]}`, which wraps the rows. Nor are they when each key is an
    intent that lists its texts, even if an intent has a column's name such as `question`.
    """
    found = options.candidates(value)
    if options.needs_labels and found.keys().isdisjoint(LABEL_ROLES):
        return False
    if "text" not in found:
        return "tokens" in found
    if _holds_records(value[found["text"][1][0]]):
        return False
    loosely_named = any(found[role][0] >= WEAK_RANK for role in found.keys() & {"text", "intent"})
    if not (loosely_named and len(value) > 1 and all(isinstance(v, list) for v in value.values())):
        return True
    if len({len(column) for column in value.values()}) > 1:
        return False
    if any(len(set(map(str, column))) < len(column) for column in value.values()):
        return True  # A column of labels has repeats, whereas a list of an intent's texts has none.
    raise _ambiguity_error(where, "the keys could be columns or intents")


def _records_from_columns(where: str, columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Convert an object of columns (lists or dicts) into rows. Any other object is one row."""
    if all(isinstance(column, list) for column in columns.values()):
        if len({len(column) for column in columns.values()}) > 1:
            raise InputError(f"{where}: the columns differ in length.")
        columns = {name: dict(enumerate(column)) for name, column in columns.items()}
    if not all(isinstance(column, dict) for column in columns.values()):
        return [columns]
    rows: dict[Any, dict[str, Any]] = defaultdict(dict)
    for name, column in columns.items():
        for key, cell in column.items():
            rows[key][name] = cell
    return list(rows.values())


def _keys_with_rows(value: dict[str, Any], *, nested: bool) -> list[str]:
    """Return the keys whose values hold rows. The other keys are taken to be metadata."""
    return [
        key
        for key, inner in value.items()
        if _holds_records(inner)
        or (isinstance(inner, dict) and not nested and (split_from_name(key) or key == "data"))
    ]


def _check_other_keys(
    where: str, value: dict[str, Any], parts: list[str], options: ReadOptions
) -> None:
    """Raise an error if a key that would be skipped as metadata seems to list utterances."""
    for key in sorted(value.keys() - parts):
        inner = value[key]
        if isinstance(inner, dict):
            _, texts = options.candidates(inner).get("text", (0, []))
            inner = next((inner[name] for name in texts if isinstance(inner[name], list)), None)
        if isinstance(inner, list) and inner and not _METADATA_KEY.fullmatch(key[:100]):
            raise InputError(
                f"{where}: {key[:80]!r} lists texts, but {parts[0][:80]!r} holds rows. "
                "Give both the same shape, or remove the key if it holds no examples."
            )
