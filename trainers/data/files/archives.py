"""Reading zip archives in memory, without unpacking them to disk."""

import lzma
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from trainers.data.files import limits
from trainers.data.files.table import reading_as
from trainers.data.files.text import read_open_file, read_text

# zipfile raises RuntimeError for an encrypted member or an unknown compression method.
ZIP_ERRORS = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)

Files = Mapping[str, Callable[[], str]]
"""A function that reads each file's text, keyed by the file's path in an archive or folder."""


def checked_size(archive: ZipFile, kind: str) -> int:
    """Return the archive's unpacked size, after checking it against the limits.

    The declared sizes can be trusted, because Python stops reading a member at its declared size.
    """
    size = sum(member.file_size for member in archive.infolist())
    limits.check(archive.filename, size, limits.FILE_BYTES, f"bytes in an unpacked {kind}")
    if size > limits.ZIP_ALLOWANCE:
        packed = Path(str(archive.filename)).stat().st_size
        unit = f"bytes in an unpacked {kind} for each byte of its file"
        limits.check(archive.filename, size // packed, limits.ZIP_RATIO, unit)
    return size


@contextmanager
def json_files(path: Path) -> Iterator[Files]:
    """Give access to the JSON files of a zip archive, or of the folder that it was unpacked to."""
    if path.is_dir():
        found = path.rglob("*.json")
        yield {file.relative_to(path).as_posix(): partial(read_text, file) for file in found}
        return
    with reading_as(path, "a zip archive", *ZIP_ERRORS), ZipFile(path) as archive:
        checked_size(archive, "archive")

        def read(name: str) -> str:
            return read_open_file(archive.open(name), path / name)

        names = (name for name in archive.namelist() if name.endswith(".json"))
        yield {name: partial(read, name) for name in names}
