"""Finding the header among the rows of a CSV file or sheet, and naming the cells below it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from trainers.data.files import limits
from trainers.data.files.column_names import LABEL_ROLES, TEXT_ROLES, WEAK_RANK
from trainers.data.files.columns import Layout, ReadOptions
from trainers.data.files.table import NoDataError, Row, error_location
from trainers.errors import InputError

Line = tuple[int, Sequence[str]]
"""A row's number in the file, and its cells."""


class HeaderScore(NamedTuple):
    """How much a row looks like the header. Scores compare as tuples, and the highest wins."""

    roles: int
    """How many of the two required columns, a text and a label, the row names."""
    exactness: float
    """Minus the sum of those names' ranks, plus a half if only titles lie above the row.

    For a row that names neither, it is 1 if the row has several filled cells, and otherwise 0.
    """
    earliness: int
    """Minus the row's position, so that the earlier of two equal rows wins."""
    width: int

    @property
    def position(self) -> int:
        return -self.earliness


def find_header(rows: Iterable[Sequence[str]], options: ReadOptions) -> HeaderScore:
    """Score the row that best names a text and a label, or else the first row below any title.

    The caller must leave out blank rows.
    """
    return max(_header_scores(list(rows), options), default=HeaderScore(0, 0, 0, 0))


def _header_scores(rows: Sequence[Sequence[str]], options: ReadOptions) -> Iterator[HeaderScore]:
    """Yield a score for each row that could be the header."""
    wide = [_count_filled(cells) > 1 for cells in rows]
    for index, cells in enumerate(rows):
        found = options.candidates(cells)
        ranks = [
            min(found[role][0] for role in roles if role in found)
            for roles in (TEXT_ROLES, LABEL_ROLES)
            if not found.keys().isdisjoint(roles)
        ]
        under_title = 0 < index < len(rows) - 1 and not any(wide[:index]) and all(wide[index:])
        if index and len(ranks) == 1 and ranks[0] >= WEAK_RANK and not under_title:
            continue  # This is more likely an utterance, such as "send a text", than a header.
        exactness = under_title / 2 - sum(ranks) if ranks else wide[index]
        yield HeaderScore(len(ranks), exactness, -index, len(cells))


def _count_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _last_filled(cells: Sequence[str]) -> int:
    """Return the position of the last filled cell, counting from 1."""
    return max(place for place, cell in enumerate(cells, 1) if cell.strip())


def is_filled(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def named_rows(
    where: str, lines: Iterable[Line], options: ReadOptions, *, strict_width: bool = False
) -> Iterator[Row]:
    """Yield the rows below the header, skipping blank rows and repeats of the header.

    With `strict_width`, a row with more cells than the header is an error, since in CSV it usually
    has an unquoted separator.
    """
    filled = (line for line in lines if is_filled(line[1]))
    top = list(islice(filled, limits.HEADER_LINES))
    if not top:
        return
    index = _header_index(where, top, options)
    first, header = top[index]
    names, width = distinct_names(header), _last_filled(header)
    normalised_header = _normalised(header)
    with error_location(f"{where}, row {first}"):
        layout = _header_layout(names, [cells for _, cells in top[index + 1 :]], options)
    label_column = next((names.index(layout[role]) for role in LABEL_ROLES if role in layout), 0)
    blanks = dict.fromkeys(layout.values(), "")
    # Spreadsheets pad all rows to the same length, and may have notes in an unnamed column.
    max_cells = len(header) if all(len(cells) >= len(header) for _, cells in top[index:]) else width
    for number, cells in chain(top[index + 1 :], filled):
        if strict_width and len(cells) > max_cells and is_filled(cells[width:]):
            raise InputError(
                f"{where}, row {number}: {len(cells)} cells, but the header has {max_cells}. "
                "Put quotes around a text that contains the separator."
            )
        # Skip a repeated header, except in a one-column table, where it may be an utterance.
        if width > 1 and len(cells) >= width and _normalised(cells) == normalised_header:
            continue
        # A column's name in the label column may start a second table with a different header.
        if options.needs_labels and options.candidates(cells[label_column : label_column + 1]):
            again = find_header([cells], options)
            if again.roles > 1 and again.exactness > -WEAK_RANK:
                raise _two_headers_error(where, first, number)
        yield Row(f"{where}, row {number}", blanks | dict(zip(names, cells, strict=False)))


def _header_layout(names: list[str], below: list[Sequence[str]], options: ReadOptions) -> Layout:
    """Choose the layout, and advise adding a header if the first row may be data.

    Naming columns with options would not help such a table, because its first row would be lost.
    """
    try:
        return options.layout(names)
    except NoDataError as error:
        if options.candidates(names):
            raise
        advice = "add a header above it that names the columns, such as 'text,intent'."
        pairs = (pair for cells in below for pair in zip(names, cells, strict=False))
        if any(name and name == cell.strip() for name, cell in pairs):
            raise NoDataError(f"no text column, and this row looks like data: {advice}") from None
        raise NoDataError(f"{error} If this row is data, {advice}") from None


def _check_rows_above(where: str, above: list[Line], line: Line, options: ReadOptions) -> None:
    """Raise an error if a row above the chosen header could be the real header.

    This stops a data cell, such as `text` in a column of channels, from being taken for a header.
    Only rows as wide as the chosen header are considered. One that names as many roles is an error,
    unless a blank row sets it apart in a one-column table. One that names fewer is an error if no
    blank row sets it apart and the chosen header is uncertain, unless it is the only title above a
    single column.
    """
    number, header = line
    score = find_header([header], options)
    certain = options.columns.text_column or (score.roles > 1 and score.exactness > -2 * WEAK_RANK)
    single_column, width = _count_filled(header) == 1, _last_filled(header)
    for place, (other, cells) in enumerate(above):
        if _last_filled(cells) < width or (_count_filled(cells) == 1 and not single_column):
            continue
        # `above` has no blank rows, so a gap in the row numbers shows that one lies between.
        adjoining = number - other == len(above) - place
        if find_header([cells], options).roles >= score.roles:
            doubtful = adjoining or not single_column
        else:
            doubtful = adjoining and not certain and not (single_column and len(above) == 1)
        if doubtful:
            raise _two_headers_error(where, other, number)


def has_repeated_intent(rows: Iterable[Sequence[str]], options: ReadOptions) -> bool:
    """Return whether an intent column repeats a value, as examples do and a glossary does not."""
    filled = list(filter(is_filled, rows))
    index = find_header(filled[: limits.HEADER_LINES], options).position
    header, *below = filled[index:]
    _, names = options.candidates(header).get("intent", (0, []))
    places = {name: place for place, name in enumerate(header)}
    columns = ([cells[places[name]].strip() for cells in below] for name in names)
    return any(len(set(labels) - {""}) < _count_filled(labels) for labels in columns)


def _header_index(where: str, top: list[Line], options: ReadOptions) -> int:
    """Return the header's position in `top`, or raise an error if it is ambiguous.

    If a similar header lies further up, the rows between the two are data, and skipping them as
    titles would lose them.
    """
    rows = [cells for _, cells in top]
    scores = list(_header_scores(rows, options))
    best = max(scores)
    index = best.position
    for score in scores:
        other = score.position
        same_roles = score.roles == best.roles > 0
        same_width = _count_filled(rows[other]) == _count_filled(rows[index])
        if same_roles and same_width and other < index - 1:
            raise _two_headers_error(where, top[other][0], top[index][0])
    if not options.candidates(rows[index]).keys().isdisjoint(TEXT_ROLES):
        _check_rows_above(where, top[:index], top[index], options)
    return index


def _two_headers_error(where: str, first: int, second: int) -> InputError:
    return InputError(
        f"{where}: rows {first} and {second} both look like a header. Remove one and give all "
        "rows the same columns, or name the header's text column with --set text_column=NAME."
    )


def _normalised(cells: Sequence[str]) -> list[str]:
    """Return the cells without case, padding or byte-order marks, for comparing headers."""
    return [cell.lstrip("\ufeff").strip().casefold() for cell in cells[: _last_filled(cells)]]


def distinct_names(header: Sequence[str]) -> list[str]:
    """Strip the names, and append a space to each repeated one.

    A repeated column is then reported as ambiguous instead of overwriting the first.
    """
    names: list[str] = []
    seen: set[str] = set()
    for name in map(str.strip, header):
        names.append(f"{name} " if name and name in seen else name)
        seen.add(name)
    return names
