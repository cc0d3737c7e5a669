"""Finding near duplicates: rows that differ by a few words, such as a leading "please".

Near duplicates resemble each other far more than new utterances resemble them. A held-out row whose
near duplicate was trained on therefore overstates the accuracy on new utterances.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from trainers.data.splits import hold_out
from trainers.data.targets import classes_of
from trainers.data.task import Example, Rows

UNSPACED_SCRIPTS = "\u0e00-\u109f\u1780-\u17ff\u3040-\ud7ff"
"""The character ranges in which each character counts as a word.

They cover Thai to Burmese, Khmer, and the scripts of Japanese, Chinese and Korean.
"""
_WORD = re.compile(rf"[{UNSPACED_SCRIPTS}]|[^\W{UNSPACED_SCRIPTS}]+")
"""Matches one character of those scripts, or a run of letters and digits of any other."""
COMPARED_WORDS = 32
"""Only this many words at the start of a text are compared."""
EDGE_WORDS = 3
"""The most words that a shortened form drops from each end of a text."""
INNER_WORDS = 2
"""The most consecutive words that a shortened form drops from the middle of a text."""


def near_duplicate_groups(rows: Sequence[Example]) -> list[list[int]]:
    """Group the indices of near duplicates that have the same intent, in linear time.

    Two rows are near duplicates if they have a shortened form in common. The first row of a group
    is its shortest, and represents it. Rows are compared only with representatives, so a chain of
    small differences cannot join dissimilar rows.
    """
    words = [_words(row.text) for row in rows]
    groups: dict[int, list[int]] = defaultdict(list)
    representatives: dict[tuple[str | None, tuple[str, ...]], int] = {}
    for index in sorted(range(len(rows)), key=lambda index: (len(words[index]), words[index])):
        keys = [(rows[index].intent, form) for form in _shortened_forms(words[index])]
        representative = next(
            (representatives[key] for key in keys if key in representatives), index
        )
        groups[representative].append(index)
        if representative == index:
            representatives |= dict.fromkeys(keys, index)
    return list(groups.values())


def effective_sizes(rows: Sequence[Example]) -> dict[str, int]:
    """Count the rows of each intent, with each group of near duplicates counted once."""
    return Counter(rows[first].intent or "" for first, *_ in near_duplicate_groups(rows))


def hold_out_groups(rows: Rows, share: float, name: str) -> tuple[Rows, Rows]:
    """Split the rows as `hold_out` does, but keep each group of near duplicates together."""
    groups = {rows[group[0]]: group for group in near_duplicate_groups(rows)}
    _, representatives = hold_out(list(groups), share, name)
    held = {index for representative in representatives for index in groups[representative]}
    kept = tuple(row for index, row in enumerate(rows) if index not in held)
    if classes_of(kept, "slots") != classes_of(rows, "slots"):  # A slot type lost every row.
        return hold_out(rows, share, name)
    return kept, tuple(rows[index] for index in sorted(held))


def without_near_duplicates(rows: Rows, learned: Rows) -> Rows:
    """Return the rows that are not near duplicates of any row in `learned`."""
    groups = near_duplicate_groups(rows + learned)
    fresh = sorted(index for group in groups if max(group) < len(rows) for index in group)
    return tuple(rows[index] for index in fresh)


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold())[:COMPARED_WORDS]) or (text.strip(),)


def _shortened_forms(words: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the words with a few dropped from the ends, or from one place in the middle.

    Each form keeps at least half of the words. The first form is the whole text.
    """
    count = len(words)
    removable = count // 2
    for front in range(min(EDGE_WORDS, removable) + 1):
        for back in range(min(EDGE_WORDS, removable - front) + 1):
            yield words[front : count - back]
    for length in range(1, min(INNER_WORDS, removable) + 1):
        for start in range(1, count - length):
            yield words[:start] + words[start + length :]
