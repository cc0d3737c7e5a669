"""Parsing slots that are written inside the text, as in MASSIVE's `ferry to [port : oban]`."""

import re

from trainers.data.task import Slot
from trainers.errors import InputError

_SLOT = re.compile(r"\[([^\[\]:]+):([^\[\]]+)\]")  # The groups are the name and the value.


def without_markup(marked: str) -> str:
    return _SLOT.sub(lambda slot: slot[2].strip(), marked)


def marked_slots(marked: str, text: str) -> list[Slot]:
    """Return the slots that are annotated in `marked`, with their offsets in the plain `text`.

    The two are aligned by counting the characters other than spaces, because in Chinese and
    Japanese only the annotated copy has spaces.
    """
    if _unspaced(without_markup(marked)).lower() != _unspaced(text).lower():
        raise InputError(f"the annotated text {marked[:80]!r} differs from the text.")
    offsets = [offset for offset, character in enumerate(text) if not character.isspace()]
    slots, consumed, position = [], 0, 0
    for match in _SLOT.finditer(marked):
        first = consumed + len(_unspaced(marked[position : match.start()]))
        consumed, position = first + len(_unspaced(match[2])), match.end()
        if not first < consumed <= len(offsets):
            raise InputError(f"the slot {match[0][:80]!r} has no value in the text.")
        start, end = offsets[first], offsets[consumed - 1] + 1
        slots.append(Slot(match[1].strip(), text[start:end], start, end))
    return slots


def _unspaced(text: str) -> str:
    return "".join(text.split())
