"""The table of rows that every reader produces, and helpers for reporting bad input."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from trainers.data.task import Split
from trainers.errors import InputError


class Row(NamedTuple):
    """One row of a user's data, with its cells keyed by column name."""

    where: str
    """The row's location for error messages, such as `cards.csv, row 7`."""
    cells: Mapping[str, Any]


class Table(NamedTuple):
    """The rows of one file, sheet or split.

    The rows may be lazy, so consume them before asking the reader for its next table.
    """

    where: str
    rows: Iterable[Row]
    split: Split | None = None
    """The split that the name of the sheet or JSON key gives to these rows, if any."""
    has_user_columns: bool = True
    """False if the reader named the columns itself, so that the column options do not apply."""
    suffix: str = ""
    """Text to append to the task's name, such as `-de` for a Dialogflow agent's German rows."""


class NoDataError(InputError):
    """A file or sheet that holds something other than utterances."""


@contextmanager
def error_location(where: object) -> Iterator[None]:
    """Prefix the message of any `InputError` that is raised in the block with its location."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{where}: {error}") from None


@contextmanager
def reading_as(where: object, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Convert the given errors into an `InputError` saying that `where` is not a valid `kind`."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{where}: cannot be read as {kind}: {reason}") from error


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
