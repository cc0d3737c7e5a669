"""Tells failures of the environment, such as a full disk, from failures of the code."""

import re
import sqlite3
from collections.abc import Iterator

from orchestrator.passwords import hide_passwords
from trainers.errors import OutageError

_FULL = re.compile("No space left on device|Disk quota exceeded|database or disk is full")
"""Matches the message for a full disk.

Libraries in Rust, C++ and SQL pass on the system's message, but not its error number.
"""


def as_outage(error: BaseException) -> OutageError | None:
    """Return an `OutageError` if the cause is a full disk or unavailable storage, else None."""
    for cause in causes(error):
        if isinstance(cause, OutageError):
            return cause
    full = [cause for cause in causes(error) if _FULL.search(str(cause))]
    return OutageError(f"The disk is full: {_what_failed(full)}.") if full else None


def describe_environment_error(error: BaseException) -> str | None:
    """Describe an error of the operating system or SQLite in one line.

    Returns None for any other error.
    """
    if isinstance(error, OSError):
        return one_line(error)
    for cause in causes(error):
        if isinstance(cause, sqlite3.OperationalError):
            return f"SQLite cannot use the workspace's database: {one_line(cause)}."
    return None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and then the chain of errors that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def one_line(error: BaseException) -> str:
    """The error's message as one short line.

    Passwords are hidden before it is shortened, because part of one would not be recognised.
    """
    return " ".join(hide_passwords(str(error)).split())[:400] or type(error).__name__


def _what_failed(errors: list[BaseException]) -> str:
    for error in errors:
        if isinstance(error, OSError) and (file := error.filename2 or error.filename):
            return f"cannot write {file}"
        if isinstance(error, sqlite3.Error):
            return "cannot write the workspace's database"
    return one_line(errors[-1])
