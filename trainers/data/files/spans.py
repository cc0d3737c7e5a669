"""Converting spans (offsets into a text) into slots, and detecting offsets that are wrong."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from trainers.data.files import limits
from trainers.data.files.table import is_blank
from trainers.data.task import Slot
from trainers.errors import InputError

_NAME_KEYS = ("entity", "slot", "name", "label", "type", "category", "entityName")
_START_KEYS = ("start", "start_char", "start_offset", "startPos", "startCharIndex")
# Any key that looks like an offset, such as `begin`, `char_start` or `startIndex`.
_OFFSET_KEY = re.compile(
    r"(char|token)?_?(start|begin|offset|span|location|range|position)s?"
    r"(_?(char|pos|index|idx|offset|token))*",
    re.IGNORECASE,
)
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(\.0+)?")  # pandas may write a whole number as 5.0.
_COMBINING_ACCENT = re.compile("[\u0300-\u036f]")
# Characters that tools count differently: those of two UTF-16 units, and combining accents.
_MISCOUNTED = re.compile(f"[\U00010000-\U0010ffff]|{_COMBINING_ACCENT.pattern}")


def slot_name(*parts: Any) -> str:
    """Join an entity's name and role, as in `port.from`, so that each role is its own slot type."""
    return ".".join(str(part).strip() for part in parts if not is_blank(part))


def is_span(item: Any) -> bool:
    """Return whether the item looks like a span: an object with an offset, or a triple.

    Unsupported offset keys count too, so that they cause an error and are not ignored.
    """
    if isinstance(item, dict):
        return any(key in _START_KEYS or _is_offset(key, value) for key, value in item.items())
    return isinstance(item, list | tuple) and len(item) > 2


def _is_offset(key: str, value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return bool(_OFFSET_KEY.fullmatch(str(key)[:100]) and _WHOLE_NUMBER.fullmatch(str(first)))


def from_spans(spans: Sequence[Any], text: str) -> tuple[Slot, ...]:
    """Convert spans into slots.

    Each slot holds a copy of its value, so the number of spans and their overlap are limited.
    """
    slots: list[Slot] = []
    covered = 0
    for span, parent in _innermost(spans, ""):
        slots.append(slot := _slot(span, parent, text))
        covered += len(slot.value)
        limits.check("the text", len(slots), limits.SPANS, "spans")
        limits.check("the spans", covered // len(text), limits.SPAN_LAYERS, "times the text")
    return tuple(slots)


def _innermost(spans: Sequence[Any], parent: str) -> Iterator[tuple[Any, str]]:
    """Yield each span with its parent's name, flattening the nested entities of LUIS.

    Only the innermost entities become slots, with names such as `order.boat`.
    """
    for span in spans:
        match span:
            case {"startPos": _, "children": [_, *_] as children}:
                yield from _innermost(children, _name(span, parent))
            case _:
                yield span, parent


def _slot(span: Any, parent: str, text: str) -> Slot:
    start, end = _offsets(span, text)
    name = _name(span, parent)
    if not 0 <= start < end <= len(text):
        raise InputError(f"the slot {name!r}, from {start} to {end}, is not within the text.")
    slot = Slot(name, text[start:end], start, end)
    if not (isinstance(span, Slot) or _matches_stated_value(span, slot, text)):
        _check_offset_units(slot, text)
    return slot


def _name(span: Any, parent: str) -> str:
    if isinstance(span, dict):
        name = next((span[key] for key in _NAME_KEYS if not is_blank(span.get(key))), "")
    else:
        name = span.name if isinstance(span, Slot) else span[2]
    if is_blank(name):
        raise InputError("a slot has no name.")
    name = slot_name(parent, name, span.get("role") if isinstance(span, dict) else None)
    limits.check("a slot's name", len(name), limits.LABEL_CHARACTERS, "characters")
    return name


def _offsets(span: Any, text: str) -> tuple[int, int]:
    """Return a span's start and exclusive end in characters, whichever convention it uses."""
    match span:
        case (
            Slot(start=start, end=end)
            | [start, end, _]
            | {"start": start, "end": end}
            | {"start_char": start, "end_char": end}
            | {"start_offset": start, "end_offset": end}
        ):
            return _number(start), _number(end)
        case {"startPos": start, "endPos": last} | {"startCharIndex": start, "endCharIndex": last}:
            return _from_utf16(text, _number(start), _number(last) + 1)  # LUIS
        case {"category": _, "offset": start, "length": length}:
            return _from_utf16(text, _number(start), _number(start) + _number(length))  # CLU
    raise InputError(
        f"the slot {span!r:.80} is not understood. Give each a 'name', a 'start' and an 'end'."
    )


def _number(offset: Any) -> int:
    if whole := _WHOLE_NUMBER.fullmatch(str(offset)):
        return int(whole[1])
    raise InputError(f"a slot's offset must be a whole number, not {offset!r:.40}.")


def _from_utf16(text: str, start: int, end: int) -> tuple[int, int]:
    """Convert offsets in UTF-16 code units into offsets in characters."""
    units = text.encode("utf-16-le")

    def characters(offset: int) -> int:
        beyond = max(0, offset - len(units) // 2)
        return len(units[: 2 * offset].decode("utf-16-le", "replace")) + beyond

    return characters(start), characters(end)


def _matches_stated_value(span: Any, slot: Slot, text: str) -> bool:
    """Return whether the span's own `text` or `value` equals what its offsets cover.

    A different `text` is an error. A different `value` may be a synonym, so it is an error only if
    the offsets look misplaced.
    """
    for key in ("text", "value") if isinstance(span, dict) else ():
        if not isinstance(stated := span.get(key), str) or is_blank(stated):
            continue
        if _normalised(stated) == _normalised(slot.value):
            return True
        if key == "text" or _is_misplaced(_normalised(stated), slot, text):
            raise InputError(
                f"the slot {slot.name!r} has the {key} {stated[:80]!r}, but from {slot.start} to "
                f"{slot.end} the text has {slot.value[:80]!r}. Offsets count characters, and the "
                "end is exclusive."
            )
    return False


def _is_misplaced(value: str, slot: Slot, text: str) -> bool:
    """Return whether the offsets seem to miss `value`, rather than to cover a synonym of it.

    They do if an edge falls inside a word and the text has the value or that word is part of it.
    They also do if the value occurs in the text and only partly overlaps the span.
    """
    if cut := _cut_words(slot, text):
        return value in text.casefold() or not cut.isdisjoint(re.findall(r"\w+", value))
    start, end, covered = slot.start or 0, slot.end or 0, _normalised(slot.value)
    around = text[max(0, start - len(value) + 1) : end + len(value) - 1].casefold()
    return value in around and value not in covered and covered not in value


def _check_offset_units(slot: Slot, text: str) -> None:
    """Raise an error if an emoji or a combining accent seems to have shifted the offsets.

    Tools count these characters in different ways, which moves every span after them.
    """
    start, end = slot.start or 0, slot.end or 0
    if not _MISCOUNTED.search(text, 0, end + 1):
        return
    splits_accent = _COMBINING_ACCENT.match(text, start) or _COMBINING_ACCENT.match(text, end)
    if splits_accent or _cut_words(slot, text) or slot.value != slot.value.strip():
        raise InputError(
            f"the slot {slot.name!r} covers {slot.value[:80]!r}. Check how the offsets count an "
            "emoji or an accent: each Unicode code point must count as one."
        )


def _cut_words(slot: Slot, text: str) -> set[str]:
    """Return the words that the span starts or ends inside, in scripts that have letter case."""
    cut = set()
    for edge in slot.start or 0, slot.end or 0:
        pair = text[max(0, edge - 1) : edge + 1]
        if len(pair) == 2 and all(letter.lower() != letter.upper() for letter in pair):
            before = re.split(r"\W", text[max(0, edge - 100) : edge])[-1]
            cut.add((before + re.split(r"\W", text[edge : edge + 100])[0]).casefold())
    return cut


def _normalised(words: str) -> str:
    return words.strip().casefold()
