"""Making the dev and test splits that data lacks, and cutting a flat set into tasks."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from trainers.data.sampling import keep_intents, shuffled
from trainers.data.task import Example, Rows, Task, by_intent
from trainers.errors import InputError
from trainers.hashing import digest

TEST_SHARE = 0.2
DEV_SHARE = 0.1


def text_key(text: str) -> str:
    """Equal for texts that differ only in letter case and spacing."""
    return "".join(unicodedata.normalize("NFC", text).casefold().split())


def by_text(rows: Iterable[Example]) -> dict[str, list[Example]]:
    groups = defaultdict(list)
    for row in rows:
        groups[text_key(row.text)].append(row)
    return dict(groups)


def hold_out(
    rows: Iterable[Example], share: float, name: str, avoid: Iterable[Example] = ()
) -> tuple[Rows, Rows]:
    """The rows kept and the rows held out: `share` of each intent, and at least one.

    Rows with the same text stay together, and every intent and slot type keeps a row, so nothing
    may be held at all. No text of `avoid` is held. The choice depends on `name` and the rows,
    not on their order.
    """
    groups = by_text(shuffled(rows, name))
    barred = by_text(avoid)
    sizes = Counter(row.intent for group in groups.values() for row in group)
    quota = {intent: max(1, round(share * size)) for intent, size in sizes.items()}
    texts_left = Counter(label for group in groups.values() for label in _labels(group))
    kept: list[Example] = []
    held: list[Example] = []
    # Ordered by text alone: in the rows' own order, much-repeated texts would come first.
    for key in sorted(groups, key=lambda key: digest(name, key)):
        group, labels = groups[key], _labels(groups[key])
        wanted = key not in barred and quota[group[0].intent] > 0
        if wanted and all(texts_left[label] > 1 for label in labels):
            held += group
            texts_left.subtract(labels)
            for row in group:
                quota[row.intent] -= 1
        else:
            kept += group
    return tuple(kept), tuple(held)


def _labels(rows: Sequence[Example]) -> set[tuple[str, str | None]]:
    slots = {("slot", slot.name) for row in rows for slot in row.slots or ()}
    return {("intent", row.intent) for row in rows} | slots


def without_texts(rows: Iterable[Example], others: Iterable[Example]) -> Rows:
    barred = by_text(others)
    return tuple(row for row in rows if text_key(row.text) not in barred)


def separate_splits(task: Task) -> Task:
    """The task with each text in one split: test if it is there, else dev, else train.

    A text stays in train instead where an intent or slot type has no other to learn from.
    """
    unscored = without_texts(task.train, task.dev + task.test)
    lost = _labels(task.train) - _labels(unscored)
    needed = [row for row in task.train if _labels([row]) & lost]
    test = without_texts(task.test, needed)
    dev = without_texts(task.dev, [*needed, *test])
    return Task(task.name, without_texts(task.train, dev + test), dev, test)


def complete_splits(task: Task) -> Task:
    """The task with any missing dev or test split taken from its training rows.

    The task's name plays no part, so that renaming a file moves no row.
    """
    train, dev, test = task.train, task.dev, task.test
    if not test:
        train, test = hold_out(train, TEST_SHARE, "test", avoid=dev)
    if not dev:
        share = DEV_SHARE if task.test else DEV_SHARE / (1 - TEST_SHARE)
        train, dev = hold_out(train, share, "dev", avoid=test)
    if not (dev and test):
        raise InputError(
            f"Task {task.name!r} is too small for an experiment: it has no row to spare for a "
            f"{'dev' if test else 'test'} split. An intent needs three different texts to give "
            "one each to training, dev and test. Add rows, or give the task its own splits."
        )
    return Task(task.name, train, dev, test)


def cut_by_intent(task: Task, parts: int, seed: int) -> list[Task]:
    """Deal the intents out to `parts` tasks, in an order that the seed draws."""
    intents = sorted(by_intent(task.train), key=lambda intent: digest("cut", seed, intent))
    if parts > len(intents):
        raise InputError(
            f"Cannot cut {task.name} into {parts} tasks: it has {len(intents)} intents."
        )
    intents += sorted(by_intent(task.dev + task.test).keys() - set(intents))
    return [
        replace(keep_intents(task, intents[part::parts]), name=f"{task.name}-{part + 1}")
        for part in range(parts)
    ]
