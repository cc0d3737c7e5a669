"""Deduplicating, correcting and renaming the intent and slot labels of rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from trainers.data.splits import text_key
from trainers.data.task import Example, Kind, Rows, Target

KINDS: tuple[Kind, Kind] = ("intent", "slots")


def kinds_of(target: Target) -> tuple[Kind, ...]:
    """Return the kinds of label that a target (intent, slots or both) learns."""
    return KINDS if target == "both" else (target,)


def deduplicate(rows: Iterable[Example], target: Target) -> Rows:
    """Remove the labels that the target does not use, and then the redundant rows.

    A row is redundant if it has no label, or if another row with the same text has all of its
    labels. The result is sorted, so it does not depend on the order of the input.
    """
    unwanted = dict.fromkeys(set(KINDS) - set(kinds_of(target)))
    stripped = (row._replace(**unwanted) for row in rows)  # type: ignore[arg-type]
    ordered = sorted(stripped, key=lambda row: (row.text, row.intent or "", row.slots or ()))
    found = {
        (text_key(row.text), *(_comparable_label(row, k) for k in KINDS)): row for row in ordered
    }
    # These are the keys of rows with no label, or with one of the two labels of a fuller row.
    redundant: set[tuple[object, ...]] = {(text, None, None) for text, *_ in found}
    for text, intent, slots in found:
        if intent is not None and slots is not None:
            redundant |= {(text, intent, None), (text, None, slots)}
    return tuple(row for key, row in found.items() if key not in redundant)


def drop_contradicted_labels(old: Rows, new: Rows) -> tuple[Rows, int]:
    """Remove from the old rows each label that a new row with the same text contradicts.

    Return the updated old rows and the number of them that lost a label.
    """

    def words(text: str) -> tuple[str, ...]:
        return tuple(map(text_key, text.split()))

    given = defaultdict(set)
    for row in new:
        for kind in KINDS:
            if (label := _comparable_label(row, kind)) is not None:
                given[words(row.text), kind].add(label)

    def outdated(row: Example, kind: Kind) -> bool:
        labels = given.get((words(row.text), kind))
        return bool(labels) and _comparable_label(row, kind) not in (None, *(labels or ()))

    rows = [row._replace(**{k: None for k in KINDS if outdated(row, k)}) for row in old]  # type: ignore[arg-type]
    return tuple(rows), sum(row != before for row, before in zip(rows, old, strict=True))


def renamed(rows: Rows, names: Mapping[str, str | None], kind: Kind) -> Rows:
    """Rename intents or slot types, according to `kind`.

    Mapping an intent to None removes its rows. Mapping a slot type to None removes those slots and
    keeps the rows.
    """
    if kind == "intent":
        pairs = ((row, names.get(row.intent or "", row.intent)) for row in rows)
        return tuple(row._replace(intent=new) for row, new in pairs if new or not row.intent)
    return tuple(
        row._replace(
            slots=row.slots
            and tuple(s._replace(name=new) for s in row.slots if (new := names.get(s.name, s.name)))
        )
        for row in rows
    )


def _comparable_label(row: Example, kind: Kind) -> object:
    """Return the row's label in a form that ignores the case and spacing of slot values."""
    if kind == "intent" or row.slots is None:
        return getattr(row, kind)
    return tuple(sorted((slot.name, text_key(slot.value)) for slot in row.slots))
