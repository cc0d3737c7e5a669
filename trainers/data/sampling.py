"""Choosing rows. No choice depends on the order in which the rows came."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from trainers.data.task import Example, Rows, Task, by_intent
from trainers.hashing import derive_rng, digest


def shuffled(rows: Iterable[Example], name: str) -> list[Example]:
    """A random order that `name` alone fixes, whatever the seed or library versions."""
    # Numbering the copies of a row keeps them from being drawn together.
    copies = [(row, copy) for row, count in Counter(rows).items() for copy in range(count)]
    return [row for row, _ in sorted(copies, key=lambda pair: digest(name, pair))]


def sample(rows: Rows, limit: int | None, name: str) -> Rows:
    """A fixed random sample of at most `limit` rows. A smaller one is part of a larger one."""
    return rows if limit is None or len(rows) <= limit else tuple(shuffled(rows, name)[:limit])


def draw_shots(task: Task, shots: int, seed: int) -> Task:
    """The task with at most `shots` training rows an intent. Fewer shots are among more shots."""
    drawn: list[Example] = []
    for intent, rows in by_intent(task.train).items():
        rows.sort(key=repr)
        picks = derive_rng(seed, task.name, f"shots of {intent}").permutation(len(rows))
        drawn += (rows[index] for index in picks[:shots])
    return replace(task, train=tuple(drawn))


def keep_rows(task: Task, wanted: Callable[[Example], bool]) -> Task:
    """The task with only the wanted rows of each split."""
    splits = task.train, task.dev, task.test
    return Task(task.name, *(tuple(filter(wanted, rows)) for rows in splits))


def keep_intents(task: Task, intents: Iterable[str]) -> Task:
    kept = set(intents)
    return keep_rows(task, lambda row: row.intent in kept)
