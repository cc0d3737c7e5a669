"""Rows of cells, as a spreadsheet has them: find the header, then name the cells below it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from trainers.data.files import limits
from trainers.data.files.columns import COMPOUND, LABELS, TEXTS, Wanted
from trainers.data.files.table import Row, located
from trainers.errors import InputError

Line = tuple[int, Sequence[str]]


class Header(NamedTuple):
    """A row's claim to be the header. The greatest is the best."""

    roles: int
    exactness: int
    earliness: int
    width: int


def find_header(rows: Iterable[Sequence[str]], wanted: Wanted) -> Header:
    """The row that best names a text and a label, or else the first below any title.

    Leave blank rows out.
    """
    claims = [Header(0, 0, 0, 0)]
    for index, cells in enumerate(rows):
        found = wanted.candidates(cells)
        ranks = [
            min(found[role][0] for role in roles if role in found)
            for roles in (TEXTS, LABELS)
            if not found.keys().isdisjoint(roles)
        ]
        if index and len(ranks) == 1 and ranks[0] >= COMPOUND:
            continue  # More likely an utterance, such as "send a text", than a header.
        exactness = -sum(ranks) if ranks else int(sum(bool(cell.strip()) for cell in cells) > 1)
        claims.append(Header(len(ranks), exactness, -index, len(cells)))
    return max(claims)


def is_filled(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def named_rows(
    where: str, lines: Iterable[Line], wanted: Wanted, *, strict_width: bool = False
) -> Iterator[Row]:
    """The rows below the header, less blank ones and repeats of the header."""
    filled = (line for line in lines if is_filled(line[1]))
    top = list(islice(filled, limits.HEADER_LINES))
    if not top:
        return
    index = -find_header((cells for _, cells in top), wanted).earliness
    number, header = top[index]
    names = _distinct(header)
    with located(f"{where}, row {number}"):
        wanted.layout(names)
    width = max(place for place, name in enumerate(header, 1) if name.strip())
    for number, cells in chain(top[index + 1 :], filled):
        if strict_width and len(cells) > len(header) and is_filled(cells[width:]):
            raise InputError(
                f"{where}, row {number}: {len(cells)} cells, but the header has {len(header)}. "
                "Put quotes around a text that contains the separator."
            )
        # In a lone column, the header's word may well be an utterance.
        if width == 1 or [cell.lstrip("\ufeff") for cell in cells] != list(header):
            padded = chain(cells, [""] * (width - len(cells)))
            yield Row(f"{where}, row {number}", dict(zip(names, padded, strict=False)))


def _distinct(header: Sequence[str]) -> list[str]:
    """Pad a repeated name with a space, so that it is seen to be ambiguous and not overwritten."""
    names: list[str] = []
    seen: set[str] = set()
    for name in map(str.strip, header):
        names.append(f"{name} " if name and name in seen else name)
        seen.add(name)
    return names
