"""Limits on the size of input. docs/data-formats.md lists them all."""

from pathlib import Path

from trainers.errors import InputError

FILE_BYTES = 200_000_000
ROWS = 2_000_000
LINE_CHARACTERS = 1_000_000
UTTERANCE_CHARACTERS = 100_000
LABEL_CHARACTERS = 1_000
SPANS = 1_000
"""The most slots in one utterance."""
SPAN_LAYERS = 20
"""Overlapping slot values may together be this many times as long as their utterance."""
HEADER_LINES = 50
"""The number of lines at the top of a file that are used to find its header and layout."""
SHEET_CELLS = 20_000_000
ZIP_ALLOWANCE = 10_000_000
ZIP_RATIO = 100
"""The highest compression ratio for an archive that unpacks to over `ZIP_ALLOWANCE` bytes."""
YAML_BYTES = 20_000_000


def check(where: object, amount: int, limit: int, unit: str) -> None:
    """Raise `InputError` if `amount` exceeds `limit`. `where` and `unit` go into the message."""
    if amount > limit:
        raise InputError(f"{where}: over the limit of {limit:,} {unit}.")


def check_size(path: Path) -> None:
    """Check the size of a file that is about to be loaded into memory."""
    check(path, path.stat().st_size, FILE_BYTES, "bytes in a file")
