"""Utterances, their labels, and tasks made of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from trainers.hashing import digest
from trainers.options import Target as Target

Kind = Literal["intent", "slots"]
"""Of a label."""
Split = Literal["train", "dev", "test"]


class Slot(NamedTuple):
    """A named value. `text[start:end]` is the value; None if a model's value is not in the text."""

    name: str
    value: str
    start: int | None = None
    end: int | None = None


class Example(NamedTuple):
    """One utterance. A label is None if the data lacks that kind; `slots=()` means no slot."""

    text: str
    intent: str | None = None
    slots: tuple[Slot, ...] | None = None


Rows = tuple[Example, ...]


@dataclass(frozen=True)
class Task:
    name: str
    train: Rows
    dev: Rows = ()
    test: Rows = ()

    @cached_property
    def digest(self) -> str:
        """Changes when any row of any split does."""
        return digest(self.train, self.dev, self.test)

    def relabelled(self, intents: Mapping[str, str]) -> "Task":
        """With the rows of these intents alone, under their new names."""
        splits = (
            tuple(r._replace(intent=new) for r in rows if (new := intents.get(r.intent or "")))
            for rows in (self.train, self.dev, self.test)
        )
        return Task(self.name, *splits)


def by_intent(rows: Iterable[Example]) -> dict[str, list[Example]]:
    """Rows grouped by intent, the intents in alphabetical order."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.intent or ""].append(row)
    return dict(sorted(groups.items()))
