"""Making missing dev and test splits, removing leaks, and dividing a data set into tasks."""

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
    """Return a key that is equal for texts that differ only in letter case and spacing."""
    return "".join(unicodedata.normalize("NFC", text).casefold().split())


def by_text(rows: Iterable[Example]) -> dict[str, list[Example]]:
    """Group the rows by their `text_key`."""
    groups = defaultdict(list)
    for row in rows:
        groups[text_key(row.text)].append(row)
    return dict(groups)


def hold_out(
    rows: Iterable[Example], share: float, name: str, avoid: Iterable[Example] = ()
) -> tuple[Rows, Rows]:
    """Make a stratified split, and return the kept rows and the held-out rows.

    It aims to hold out `share` of each intent's rows, and at least one. Rows with the same text
    stay together, no text of `avoid` is held out, and every intent and slot type keeps a row. These
    rules can leave nothing to hold out. The split depends on `name` and on the rows, but not on
    their order.
    """
    groups = by_text(shuffled(rows, name))
    excluded = by_text(avoid)
    sizes = Counter(row.intent for group in groups.values() for row in group)
    quota = {intent: max(1, round(share * size)) for intent, size in sizes.items()}
    texts_left = Counter(label for group in groups.values() for label in _labels(group))
    kept: list[Example] = []
    held: list[Example] = []
    # Texts are shuffled again, since in the order of the rows frequent texts tend to come first.
    for key in sorted(groups, key=lambda key: digest(name, key)):
        group, labels = groups[key], _labels(groups[key])
        wanted = key not in excluded and quota[group[0].intent] > 0
        if wanted and all(texts_left[label] > 1 for label in labels):
            held += group
            texts_left.subtract(labels)
            for row in group:
                quota[row.intent] -= 1
        else:
            kept += group
    return tuple(kept), tuple(held)


def _labels(rows: Sequence[Example]) -> set[tuple[str, str | None]]:
    """Return the rows' intents and slot types, as pairs of the kind and the name."""
    slots = {("slot", slot.name) for row in rows for slot in row.slots or ()}
    return {("intent", row.intent) for row in rows} | slots


def without_texts(rows: Iterable[Example], others: Iterable[Example]) -> Rows:
    """Drop the rows whose text also occurs in `others`."""
    excluded = by_text(others)
    return tuple(row for row in rows if text_key(row.text) not in excluded)


def separate_splits(task: Task) -> Task:
    """Remove leaks by keeping each text in one split, preferring test, then dev, then train.

    A text stays in train instead if an intent or slot type would otherwise have no training row.
    """
    unscored = without_texts(task.train, task.dev + task.test)
    lost = _labels(task.train) - _labels(unscored)
    needed = [row for row in task.train if _labels([row]) & lost]
    test = without_texts(task.test, needed)
    dev = without_texts(task.dev, [*needed, *test])
    return Task(task.name, without_texts(task.train, dev + test), dev, test)


def complete_splits(task: Task) -> Task:
    """Hold out a dev or test split from the training rows if the task lacks one.

    The result does not depend on the task's name, so renaming a file does not change the splits.
    """
    train, dev, test = task.train, task.dev, task.test
    if not test:
        train, test = hold_out(train, TEST_SHARE, "test", avoid=dev)
    if not dev:
        # The share is of all the original rows, including any that were just held out for test.
        share = DEV_SHARE if task.test else DEV_SHARE / (1 - TEST_SHARE)
        train, dev = hold_out(train, share, "dev", avoid=test)
    if not (dev and test):
        raise InputError(
            f"Task {task.name!r} is too small for an experiment: it has no row to spare for a "
            f"{'dev' if test else 'test'} split. An intent needs three different texts to give "
            "one each to training, dev and test. Add rows, or give the task its own splits."
        )
    return Task(task.name, train, dev, test)


def split_by_intent(task: Task, parts: int, seed: int) -> list[Task]:
    """Divide a task into `parts` tasks with disjoint intents, which the seed assigns."""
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
