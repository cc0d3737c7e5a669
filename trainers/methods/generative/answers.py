"""Converting labels to the text that a language model generates, and parsing that text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from trainers.data.task import Example, Slot, Target

NO_SLOT = "No slot in this sentence."
_PAIR = re.compile(r"((?:\\.|[^\\:;])*):((?:\\.|[^\\;])*)(?:;|$)|(?:\\.|[^\\;])*;?", re.DOTALL)
"""Matches one `name: value;` with backslash escapes, or else skips to the next `;`."""


@dataclass
class Answers:
    """The answer format of one task. `words` maps each intent or slot name to its text."""

    target: Target
    words: dict[str, str] = field(default_factory=dict)

    def add(self, rows: Iterable[Example]) -> None:
        """Give each new label a text, in which `_` and `-` become spaces.

        If two labels would get the same text, the later one gets a number.
        """
        labels = {label for row in rows for label in self._labels(row)}
        for label in sorted(labels - set(self.words)):
            words = plain = " ".join(re.sub("[_-]", " ", label).split()) or label
            taken, number = set(self.words.values()), 1
            while words in taken:
                number += 1
                words = f"{plain} {number}"
            self.words[label] = words

    def write(self, row: Example) -> str:
        """The answer text for a row's intent or slots."""
        if self.target == "intent":
            return self.words[str(row.intent)]
        pairs = [
            f"{_escape(self.words[slot.name], ':;')}: {_escape(slot.value, ';')}"
            for slot in row.slots or ()
        ]
        return "; ".join(pairs) or NO_SLOT

    def read(self, answer: str, text: str) -> Example:
        """Parse an answer into an example. Unknown labels are kept as they were written."""
        labels = {words: label for label, words in self.words.items()}
        if self.target == "intent":
            return Example(text, intent=labels.get(answer.strip(), answer.strip()))
        pairs = [(_unescape(name), _unescape(value)) for name, value in _PAIR.findall(answer)]
        named = [(labels.get(name, name), value) for name, value in pairs if name and value]
        return Example(text, slots=_locate(named, text))

    def known(self, row: Example) -> Example | None:
        """Drop the slots that are unknown or not in the text. Return None for an unknown intent."""
        if self.target == "intent":
            return row if row.intent in self.words else None
        slots = [s for s in row.slots or () if s.name in self.words and s.start is not None]
        return row._replace(slots=tuple(slots))

    def accept(self, answer: str, text: str) -> Example | None:
        """Parse an answer strictly, and return None unless it is well formed with known labels.

        Unlike `read`, this does not skip the parts that cannot be parsed.
        """
        row = self.read(answer, text)
        valid = self.known(row) == row and self.write(row).split() == answer.split()
        return row if valid else None

    def _labels(self, row: Example) -> list[str]:
        return [str(row.intent)] if self.target == "intent" else [s.name for s in row.slots or ()]


def _locate(pairs: list[tuple[str, str]], text: str) -> tuple[Slot, ...]:
    """Find each slot value's span in the text.

    Whole-word matches are preferred, and then matches after the previous slot. Two slots with the
    same name never get the same span. A value that is not found has no span.
    """
    slots: list[Slot] = []
    position = 0
    for name, value in pairs:
        pattern = r"\s+".join(map(re.escape, value.split()))
        spans = [
            span
            for exact in (rf"(?<!\w){pattern}(?!\w)", pattern)
            for span in sorted(
                (match.span() for match in re.finditer(exact, text)), key=lambda s: s[0] < position
            )
            if all((slot.name, slot.start) != (name, span[0]) for slot in slots)
        ]
        if spans:
            start, position = spans[0]
            slots.append(Slot(name, text[start:position], start, position))
        else:
            slots.append(Slot(name, value))
    return tuple(slots)


def _escape(text: str, marks: str) -> str:
    return re.sub(rf"[\\{marks}]", r"\\\g<0>", text)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL).strip()
