"""Converting a table's rows into examples, each with the task and split that its row names."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from trainers.data.files import contents, limits
from trainers.data.files.column_names import LABEL_ROLES, TEXT_ROLES, Role
from trainers.data.files.columns import ReadOptions
from trainers.data.files.markup import marked_slots, without_markup
from trainers.data.files.slots import cell_items
from trainers.data.files.spans import from_spans, is_span
from trainers.data.files.splits import parse_split_name
from trainers.data.files.table import Row, Table, error_location, is_blank
from trainers.data.files.text import NOT_TEXT
from trainers.data.spec import Columns
from trainers.data.tags import example_from_tags
from trainers.data.task import Example, Split
from trainers.errors import InputError

Cells = Mapping[Role, Any]
"""The cells of one utterance, keyed by their columns' roles."""


class Entry(NamedTuple):
    """An example, with the task and split that its row or table names, if any."""

    example: Example
    task: str | None
    split: Split | None
    suffix: str
    """Text to append to the task's name. See `Table.suffix`."""


def options_for(table: Table, options: ReadOptions) -> ReadOptions:
    """Return the options for a table, without column names if its format fixes them."""
    return options if table.has_user_columns else ReadOptions(Columns(), options.needs_labels)


def entries(table: Table, options: ReadOptions) -> Iterator[Entry]:
    """Yield an entry for each labelled utterance in a table.

    The table's layout says which column has each role, such as the text or the intent.
    """
    rows = _load_rows(table)
    if not rows:
        return
    names = dict.fromkeys(name for row in rows for name in row.cells)
    with error_location(table.where):
        layout = contents.refine_for_examples(
            options_for(table, options).layout(names), rows, table.where
        )
    text_and_label_columns = [
        name for role, name in layout.items() if role in TEXT_ROLES + LABEL_ROLES
    ]
    for row in rows:
        if all(name in row.cells and is_blank(row.cells[name]) for name in text_and_label_columns):
            continue  # The row has only a row number or a note.
        with error_location(row.where):
            task = _parse_label(row.cells.get(layout["task"]), "task") if "task" in layout else None
            split_cell = row.cells.get(layout["split"]) if "split" in layout else None
            split = table.split if is_blank(split_cell) else _parse_split(split_cell)
            for cells in cells_by_role(row, layout):
                yield Entry(example_of(cells), task, split, table.suffix)


def _load_rows(table: Table) -> list[Row]:
    """Load the non-blank rows into memory.

    The limits are checked while reading, because compression and YAML aliases hide the size of a
    file's contents.
    """
    rows, size = [], 0
    for row in table.rows:
        if not all(map(is_blank, row.cells.values())):
            rows.append(row)
            size += sum(len(cell) for cell in row.cells.values() if isinstance(cell, str))
            limits.check(table.where, len(rows), limits.ROWS, "rows")
            limits.check(table.where, size, limits.FILE_BYTES, "characters")
    return rows


def cells_by_role(row: Row, layout: Mapping[Role, str]) -> Iterator[Cells]:
    """Yield a row's cells by role. A row with a list of utterances yields once for each."""
    cells = {role: row.cells.get(name) for role, name in layout.items()}
    texts = cells.get("text")
    if not isinstance(texts, list):
        yield cells
    elif layout.get("tokens") == layout["text"]:  # The list is one utterance's tokens.
        yield cells | {"text": None}
    else:
        # Slots and tokens belong to one utterance, and cannot be shared by several.
        shared = {role: cell if role == "intent" else None for role, cell in cells.items()}
        for text in texts:
            if not is_blank(text):
                yield shared | {"text": text}


def utterance(cells: Cells) -> str:
    """Return the text cell, or else the markup without annotations, or the joined tokens."""
    if "text" not in cells and "markup" in cells:
        text = without_markup(_cell_text(cells["markup"], "text"))
    elif is_blank(cells.get("text")) and (
        "text" not in cells or isinstance(cells.get("tokens"), list)
    ):
        text = " ".join(_tokens(cells))
    else:
        text = _cell_text(cells["text"], "text")
    limits.check("the text", len(text), limits.UTTERANCE_CHARACTERS, "characters")
    return text


def _tokens(cells: Cells) -> list[str]:
    return [_cell_text(token, "token") for token in cell_items(cells.get("tokens"))]


def example_of(cells: Cells) -> Example:
    """Build an example from one utterance's cells. Slots may be markup, spans or BIO tags."""
    text = utterance(cells)
    if is_blank(text):
        raise InputError("the text is empty.")
    intent = _parse_label(cells["intent"], "intent") if "intent" in cells else None
    if marked := _cell_text(cells.get("markup"), "text").strip():
        return Example(text, intent, from_spans(marked_slots(marked, text), text))
    if cells.get("slots") is None:  # Not annotated. An empty cell or list means no slots.
        return Example(text.strip(), intent)
    found = cell_items(cells["slots"])
    if not found:
        return Example(text.strip(), intent, ())
    if any(map(is_span, found)):
        return Example(text, intent, from_spans(found, text))
    tags = [_cell_text(tag, "tag") for tag in found]
    example = example_from_tags(_tokens(cells) or text.split(), tags, intent)
    limits.check("the tokens", len(example.text), limits.UTTERANCE_CHARACTERS, "characters")
    return example


def _cell_text(cell: Any, kind: str) -> str:
    """Convert a scalar cell to a string. `kind` names the cell in error messages."""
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


def _parse_label(cell: Any, kind: str) -> str:
    """Return a cell as a non-empty label. A one-item list or `{"name": ...}` is unwrapped."""
    match cell:
        case [only] | {"name": only}:
            cell = only
        case [_, _, *_] if kind == "intent":
            raise InputError(
                f"expected one intent, not {cell!r:.80}. Multi-label data cannot be learned: "
                "give each utterance one intent."
            )
    label = _cell_text(cell, kind)
    limits.check(f"the {kind}", len(label), limits.LABEL_CHARACTERS, "characters")
    if not label.strip():
        raise InputError(f"the {kind} is empty. Fill in the label, or remove the row.")
    return label.strip()


def _parse_split(cell: Any) -> Split:
    name = _parse_label(cell, "split")
    rest, split = parse_split_name(name)
    if rest or split is None:
        raise InputError(f"the split is {name!r}. Expected train, dev or test.")
    return split
