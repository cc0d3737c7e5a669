"""Labels that one task spells in more than one way, which would split their rows."""

import unicodedata
from collections import Counter
from typing import Literal, get_args

from trainers.data.targets import classes_of
from trainers.data.task import Example, Kind, Task
from trainers.errors import InputError


def with_lookalikes_merged(task: Task) -> Task:
    """Intents that differ only in how an accent or a space is encoded are one intent."""
    splits = task.train, task.dev, task.test
    plain = {label: _plain(label, "NFC") for label in classes_of(sum(splits, ()), "intent")}
    counts = Counter(plain.values())
    if len(counts) == len(plain):
        return task

    def merged(row: Example) -> Example:
        alike = row.intent and counts[plain[row.intent]] > 1
        return row._replace(intent=plain[str(row.intent)]) if alike else row

    return Task(task.name, *(tuple(map(merged, rows)) for rows in splits))


def check_spellings(task: Task) -> None:
    """`Rent` beside `rent` may be a slip or a second label, and only the user knows which."""
    for target in get_args(Kind):
        spellings: dict[str, str] = {}
        for label in sorted(classes_of(task.train + task.dev + task.test, target)):
            folded = _plain(label, "NFKC").casefold().rstrip(".")
            if (other := spellings.setdefault(folded, label)) != label:
                raise InputError(
                    f"task {task.name!r} has the labels {other!r} and {label!r}. "
                    "Spell them alike, or rename one if they differ in meaning."
                )


def _plain(label: str, form: Literal["NFC", "NFKC"]) -> str:
    return " ".join(unicodedata.normalize(form, label).split())
