"""Sampling and filtering rows. No sample depends on the order in which the rows were given."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from trainers.data.task import Example, Rows, Task, by_intent
from trainers.hashing import derive_rng, digest


def shuffled(rows: Iterable[Example], name: str) -> list[Example]:
    """Shuffle the rows by hashing them with `name`, so no seed or library version affects it."""
    # Identical rows are numbered, so that they get different hashes and do not end up adjacent.
    copies = [(row, copy) for row, count in Counter(rows).items() for copy in range(count)]
    return [row for row, _ in sorted(copies, key=lambda pair: digest(name, pair))]


def sample(rows: Rows, limit: int | None, name: str) -> Rows:
    """Return a fixed random sample of at most `limit` rows. Smaller samples nest in larger ones."""
    return rows if limit is None or len(rows) <= limit else tuple(shuffled(rows, name)[:limit])


def draw_shots(task: Task, shots: int, seed: int) -> Task:
    """Keep at most `shots` training rows for each intent.

    With the same seed, the rows of a smaller `shots` are a subset of those of a larger one.
    """
    drawn: list[Example] = []
    for intent, rows in by_intent(task.train).items():
        rows.sort(key=repr)
        picks = derive_rng(seed, task.name, f"shots of {intent}").permutation(len(rows))
        drawn += (rows[index] for index in picks[:shots])
    return replace(task, train=tuple(drawn))


def keep_rows(task: Task, wanted: Callable[[Example], bool]) -> Task:
    """Keep only the rows of each split for which `wanted` is true."""
    splits = task.train, task.dev, task.test
    return Task(task.name, *(tuple(filter(wanted, rows)) for rows in splits))


def keep_intents(task: Task, intents: Iterable[str]) -> Task:
    kept = set(intents)
    return keep_rows(task, lambda row: row.intent in kept)
