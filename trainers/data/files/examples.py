"""From a table's rows to examples, each with the task and split that its row names."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from trainers.data.files import contents, limits
from trainers.data.files.columns import LABELS, TEXTS, Role, Wanted
from trainers.data.files.markup import marked_slots, without_markup
from trainers.data.files.slots import items
from trainers.data.files.spans import from_spans, is_span
from trainers.data.files.splits import parse_name
from trainers.data.files.table import Row, Table, is_blank, located
from trainers.data.files.text import NOT_TEXT
from trainers.data.spec import Columns
from trainers.data.tags import example_from_tags
from trainers.data.task import Example, Split
from trainers.errors import InputError

Cells = Mapping[Role, Any]


class Entry(NamedTuple):
    example: Example
    task: str | None
    split: Split | None
    suffix: str


def wanted_of(table: Table, wanted: Wanted) -> Wanted:
    return wanted if table.named_by_user else Wanted(Columns(), wanted.labels)


def entries(table: Table, wanted: Wanted) -> Iterator[Entry]:
    rows = _held(table)
    if not rows:
        return
    names = dict.fromkeys(name for row in rows for name in row.cells)
    with located(table.where):
        layout = contents.for_examples(wanted_of(table, wanted).layout(names), rows, table.where)
    content = [name for role, name in layout.items() if role in TEXTS + LABELS]
    for row in rows:
        if all(name in row.cells and is_blank(row.cells[name]) for name in content):
            continue  # Nothing but a row number or a note.
        with located(row.where):
            task = _label(row.cells.get(layout["task"]), "task") if "task" in layout else None
            named = row.cells.get(layout["split"]) if "split" in layout else None
            split = table.split if is_blank(named) else _split(named)
            for cells in picked(row, layout):
                yield Entry(example_of(cells), task, split, table.suffix)


def _held(table: Table) -> list[Row]:
    """The rows that are not blank. Compression and aliases can hide how much there is."""
    rows, size = [], 0
    for row in table.rows:
        if not all(map(is_blank, row.cells.values())):
            rows.append(row)
            size += sum(len(cell) for cell in row.cells.values() if isinstance(cell, str))
            limits.check(table.where, len(rows), limits.ROWS, "rows")
            limits.check(table.where, size, limits.FILE_BYTES, "characters")
    return rows


def picked(row: Row, layout: Mapping[Role, str]) -> Iterator[Cells]:
    """A row's cells by role: once, or once for each text in a list such as `examples`."""
    cells = {role: row.cells.get(name) for role, name in layout.items()}
    texts = cells.get("text")
    if not isinstance(texts, list):
        yield cells
    elif layout.get("tokens") == layout["text"]:
        yield cells | {"text": None}
    else:
        # Slots and tokens belong to one utterance, and cannot be shared by several.
        shared = {role: cell if role == "intent" else None for role, cell in cells.items()}
        for text in texts:
            if not is_blank(text):
                yield shared | {"text": text}


def utterance(cells: Cells) -> str:
    """The text as stored, or else the tokens joined or the marked text without its marks."""
    if "text" not in cells and "markup" in cells:
        text = without_markup(_written(cells["markup"], "text"))
    elif is_blank(cells.get("text")) and (
        "text" not in cells or isinstance(cells.get("tokens"), list)
    ):
        text = " ".join(_tokens(cells))
    else:
        text = _written(cells["text"], "text")
    limits.check("the text", len(text), limits.UTTERANCE_CHARACTERS, "characters")
    return text


def _tokens(cells: Cells) -> list[str]:
    return [_written(token, "token") for token in items(cells.get("tokens"))]


def example_of(cells: Cells) -> Example:
    text = utterance(cells)
    if is_blank(text):
        raise InputError("the text is empty.")
    intent = _label(cells["intent"], "intent") if "intent" in cells else None
    if marked := _written(cells.get("markup"), "text").strip():
        return Example(text, intent, from_spans(marked_slots(marked, text), text))
    if cells.get("slots") is None:  # an empty cell or list says that there are none
        return Example(text.strip(), intent)
    found = items(cells["slots"])
    if not found:
        return Example(text.strip(), intent, ())
    if any(map(is_span, found)):
        return Example(text, intent, from_spans(found, text))
    tags = [_written(tag, "tag") for tag in found]
    example = example_from_tags(_tokens(cells) or text.split(), tags, intent)
    limits.check("the tokens", len(example.text), limits.UTTERANCE_CHARACTERS, "characters")
    return example


def _written(cell: Any, kind: str) -> str:
    match cell:
        case str():
            if NOT_TEXT.search(cell):
                raise InputError(f"the {kind} holds a character that is not text: {cell!r:.80}.")
            return cell
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float() if math.isnan(cell):
            return ""
        case list() | dict() | bytes():
            raise InputError(f"expected one {kind}, not {cell!r:.80}.")
    return str(cell)


def _label(cell: Any, kind: str) -> str:
    match cell:
        case [only] | {"name": only}:
            cell = only
        case [_, _, *_] if kind == "intent":
            raise InputError(
                f"expected one intent, not {cell!r:.80}. Multi-label data cannot be learned: "
                "give each utterance one intent."
            )
    label = _written(cell, kind)
    limits.check(f"the {kind}", len(label), limits.LABEL_CHARACTERS, "characters")
    if not label.strip():
        raise InputError(f"the {kind} is empty. Fill in the label, or remove the row.")
    return label.strip()


def _split(cell: Any) -> Split:
    name = _label(cell, "split")
    rest, split = parse_name(name)
    if rest or split is None:
        raise InputError(f"the split is {name!r}. Expected train, dev or test.")
    return split
