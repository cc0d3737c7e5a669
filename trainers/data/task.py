"""The basic data types: a slot, a labelled utterance and a task."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from trainers.hashing import digest
from trainers.options import Target as Target

Kind = Literal["intent", "slots"]
"""The two kinds of label that an utterance can have."""
Split = Literal["train", "dev", "test"]


class Slot(NamedTuple):
    """A slot's type (`name`) and its value, which is `text[start:end]` of the utterance.

    The offsets are None if a model generated a value that does not occur in the text.
    """

    name: str
    value: str
    start: int | None = None
    end: int | None = None


class Example(NamedTuple):
    """One utterance with its labels, also called a row.

    A label is None if the row was not annotated for it. `slots=()` means that the row was annotated
    and has no slots.
    """

    text: str
    intent: str | None = None
    slots: tuple[Slot, ...] | None = None


Rows = tuple[Example, ...]


@dataclass(frozen=True)
class Task:
    """A named data set with train, dev and test splits: one step of continual learning."""

    name: str
    train: Rows
    dev: Rows = ()
    test: Rows = ()

    @cached_property
    def digest(self) -> str:
        """A hash of all the rows, which changes when any row of any split changes."""
        return digest(self.train, self.dev, self.test)

    @property
    def all_rows(self) -> Rows:
        """The rows of the train, dev and test splits, in that order."""
        return self.train + self.dev + self.test

    def map_rows(self, change: Callable[[Example], Example]) -> "Task":
        """Return the task with `change` applied to every row of every split."""
        splits = self.train, self.dev, self.test
        return Task(self.name, *(tuple(map(change, rows)) for rows in splits))

    def relabelled(self, intents: Mapping[str, str]) -> "Task":
        """Rename intents by the mapping, and drop the rows whose intent is not in it."""
        splits = (
            tuple(r._replace(intent=new) for r in rows if (new := intents.get(r.intent or "")))
            for rows in (self.train, self.dev, self.test)
        )
        return Task(self.name, *splits)


def by_intent(rows: Iterable[Example]) -> dict[str, list[Example]]:
    """Group the rows by intent, in alphabetical order. Rows without an intent get the key ""."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.intent or ""].append(row)
    return dict(sorted(groups.items()))
