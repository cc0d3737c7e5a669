"""Rows that are labelled with an intent, with slots or with both, and correcting them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from trainers.data.splits import text_key
from trainers.data.task import Example, Kind, Rows, Target

KINDS: tuple[Kind, Kind] = ("intent", "slots")


def kinds_of(target: Target) -> tuple[Kind, ...]:
    return KINDS if target == "both" else (target,)


def distinct(rows: Iterable[Example], target: Target) -> Rows:
    """The rows with the target's labels alone and without repeats, in an order that does not
    depend on how they arrived. A row is a repeat if another of its text says all that it does."""
    unwanted = dict.fromkeys(set(KINDS) - set(kinds_of(target)))
    stripped = (row._replace(**unwanted) for row in rows)  # type: ignore[arg-type]
    ordered = sorted(stripped, key=lambda row: (row.text, row.intent or "", row.slots or ()))
    found = {(text_key(row.text), *(_label(row, k) for k in KINDS)): row for row in ordered}
    partial: set[tuple[object, ...]] = {(text, None, None) for text, *_ in found}
    for text, intent, slots in found:
        if intent is not None and slots is not None:
            partial |= {(text, intent, None), (text, None, slots)}
    return tuple(row for key, row in found.items() if key not in partial)


def corrected(old: Rows, new: Rows) -> tuple[Rows, int]:
    """The old rows, without labels that the new ones contradict, and how many lost one."""

    def words(text: str) -> tuple[str, ...]:
        return tuple(map(text_key, text.split()))

    given = defaultdict(set)
    for row in new:
        for kind in KINDS:
            if (label := _label(row, kind)) is not None:
                given[words(row.text), kind].add(label)

    def outdated(row: Example, kind: Kind) -> bool:
        labels = given.get((words(row.text), kind))
        return bool(labels) and _label(row, kind) not in (None, *(labels or ()))

    rows = [row._replace(**{k: None for k in KINDS if outdated(row, k)}) for row in old]  # type: ignore[arg-type]
    return tuple(rows), sum(row != before for row, before in zip(rows, old, strict=True))


def renamed(rows: Rows, names: Mapping[str, str | None], kind: Kind) -> Rows:
    """With other names for some intents or slot types. None removes an intent with its rows, or a
    slot type's marks."""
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


def _label(row: Example, kind: Kind) -> object:
    """Equal for labels that say the same, whatever the text's case and spacing."""
    if kind == "intent" or row.slots is None:
        return getattr(row, kind)
    return tuple(sorted((slot.name, text_key(slot.value)) for slot in row.slots))
