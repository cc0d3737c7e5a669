"""Refining and checking a table's layout by looking at its cells as well as its column names."""

import logging
from collections.abc import Sequence
from typing import Any

from trainers.data.files.column_names import role_from_name
from trainers.data.files.columns import Layout
from trainers.data.files.slots import holds_slots, is_tag
from trainers.data.files.table import Row, is_blank
from trainers.errors import InputError

log = logging.getLogger(__name__)

_SEPARATORS = {"|": "bars (|)", "\n": "line breaks", ";": "semicolons", ",": "commas"}


def refine_for_utterances(layout: Layout, rows: Sequence[Row]) -> Layout:
    """Correct the layout where the cells show that a column has another role.

    An intent column that holds tags, as `labels` may, becomes the slots column. A text column that
    holds lists of tokens also becomes the tokens column.
    """
    layout = dict(layout)
    if "intent" in layout and "slots" not in layout and _column_holds_slots(layout["intent"], rows):
        layout["slots"] = layout.pop("intent")
    if "text" in layout and _lists_are_tokens(layout, rows):
        layout["tokens"] = layout["text"]
    return layout


def refine_for_examples(layout: Layout, rows: Sequence[Row], where: str) -> Layout:
    """Refine the layout as `refine_for_utterances` does, and check it for labelled data.

    An empty task column is dropped, and so is a slots column without slots, such as `tags` that
    holds keywords.
    """
    layout = refine_for_utterances(layout, rows)
    if "task" in layout and all(map(is_blank, _column(layout["task"], rows))):
        del layout["task"]
    if layout.keys() >= {"text", "intent"}:
        _check_one_utterance_a_cell(layout, rows)
        _check_not_one_token_a_row(layout["intent"], rows)
    if layout.keys() >= {"text", "intent", "slots"} and not _column_holds_slots(
        layout["slots"], rows
    ):
        cells = _column(name := layout["slots"], rows)
        if any(cells) and name.strip().lower() != "tags":
            log.warning("Left out %s, column %r: it has neither tags nor offsets.", where, name)
        if any(cell not in ([], ()) for cell in cells):
            del layout["slots"]
    return layout


def _column(name: str, rows: Sequence[Row]) -> list[Any]:
    return [row.cells.get(name) for row in rows]


def _column_holds_slots(name: str, rows: Sequence[Row]) -> bool:
    return any(holds_slots(row.cells.get(name)) for row in rows)


def _is_plural(name: str) -> bool:
    return name.strip().lower().endswith("s")


def _lists_are_tokens(layout: Layout, rows: Sequence[Row]) -> bool:
    """Return whether each list in the text column is one tokenised utterance, or several texts.

    This is decided for the whole column, because a single list of words could be either.
    """
    name = layout["text"]
    role, _ = role_from_name(name) or (None, 0)
    rows = [row for row in rows if isinstance(row.cells.get(name), list)]
    if rows and (
        role == "tokens" or ("slots" in layout and _column_holds_slots(layout["slots"], rows))
    ):
        return True
    lists = [cell for cell in _column(name, rows) if len(cell) > 1]
    with_phrases = sum(any(len(str(text).split()) > 1 for text in texts) for texts in lists)
    if 2 * with_phrases >= len(lists) or (role == "text" and _is_plural(name)):
        return False
    raise InputError(
        f"the lists under {name!r} could be utterances or the tokens of one. "
        "Rename the key to 'utterances' or to 'tokens'."
    )


def _check_one_utterance_a_cell(layout: Layout, rows: Sequence[Row]) -> None:
    """Raise an error if cells seem to hold several utterances, as `hi|hello|good morning` does.

    There are three signs: the column's name is plural, each intent has one row, and most cells
    contain the separator. Two signs are enough for `|`. The other separators are common in
    utterances, so they need all three.
    """
    texts = [cell for cell in _column(layout["text"], rows) if isinstance(cell, str)]
    intents = set(map(str, _column(layout["intent"], rows)))
    signs = _is_plural(layout["text"]) + (len(intents) == len(rows) > 1)
    for separator, separator_name in _SEPARATORS.items() if signs else ():
        packed = sum(_has_several_phrases(text, separator) for text in texts)
        in_most_cells = 2 * packed > len(texts)
        signs_needed = 2 if separator == "|" else 3
        if packed and signs + in_most_cells >= signs_needed:
            raise InputError(
                f"the cells of {layout['text']!r} seem to hold several utterances, separated by "
                f"{separator_name}. Give each utterance its own row. If each cell is one "
                "utterance, call the column 'text' and give an intent more than one row."
            )


def _has_several_phrases(text: str, separator: str) -> bool:
    pieces = [piece for piece in text.split(separator) if any(map(str.isalpha, piece))]
    return len(pieces) > 1


def _check_not_one_token_a_row(name: str, rows: Sequence[Row]) -> None:
    """Raise an error if the intent column holds BIO tags, which means that each row is a token."""
    labels = _column(name, rows)
    if "O" in labels and all(map(is_tag, labels)) and len(set(labels)) > 1:
        raise InputError(
            f"{name!r} holds a tag such as B-city for one token in each row. Save the tokens as a "
            ".conll file, with a blank line between utterances."
        )
