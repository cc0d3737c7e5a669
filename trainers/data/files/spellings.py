"""Handling labels that one task spells in several ways, which would split a class in two."""

import unicodedata
from collections import Counter
from typing import Literal, get_args

from trainers.data.targets import classes_of
from trainers.data.task import Example, Kind, Task
from trainers.errors import InputError


def merge_lookalike_intents(task: Task) -> Task:
    """Merge the intents that differ only in how an accent or a space is encoded."""
    normalised = {label: _normalised(label, "NFC") for label in classes_of(task.all_rows, "intent")}
    counts = Counter(normalised.values())
    if len(counts) == len(normalised):
        return task

    def merged(row: Example) -> Example:
        alike = row.intent and counts[normalised[row.intent]] > 1
        return row._replace(intent=normalised[str(row.intent)]) if alike else row

    return task.map_rows(merged)


def check_spellings(task: Task) -> None:
    """Raise an error if two labels differ only in case, character width or a final full stop.

    Only the user knows whether `Rent` beside `rent` is a typing mistake or a second label.
    """
    for target in get_args(Kind):
        spellings: dict[str, str] = {}
        for label in sorted(classes_of(task.all_rows, target)):
            folded = _normalised(label, "NFKC").casefold().rstrip(".")
            if (other := spellings.setdefault(folded, label)) != label:
                raise InputError(
                    f"task {task.name!r} has the labels {other!r} and {label!r}. "
                    "Spell them alike, or rename one if they differ in meaning."
                )


def _normalised(label: str, form: Literal["NFC", "NFKC"]) -> str:
    return " ".join(unicodedata.normalize(form, label).split())
