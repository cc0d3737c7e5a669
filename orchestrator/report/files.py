"""Writes the report's files, and refuses to overwrite any that Everlearn did not write."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq

from trainers.errors import InputError
from trainers.store.storage import Store

FIRST_COLUMNS = ["job", "job_key"]
LATEX_START = r"% Needs \usepackage{booktabs}, and LuaLaTeX or XeLaTeX for non-Latin names."
SVG_START = '<svg data-creator="Everlearn"'
PDF_INFO = {"Creator": "Everlearn", "Producer": None, "CreationDate": None}
_OWN_PDF = b"<< /Creator (Everlearn) >>\nendobj\nxref\n"
"""The metadata at the end of an Everlearn PDF.

A paper that includes such a figure has the same metadata, but not directly before `xref`.
"""
_OWN_START = re.compile(
    f"{','.join(FIRST_COLUMNS)},|{re.escape(LATEX_START)}\n|{SVG_START}"
    "|\n*<!doctype html>\n.*\n<title>Everlearn report</title>\n",
    re.DOTALL,
)
"""Matches the start of Everlearn's CSV, LaTeX, SVG and HTML files, from any version."""


def write_files(contents: Mapping[Path, bytes]) -> list[Path]:
    """Write each file atomically. If any would replace a file of the user's, none is written."""
    try:
        for path in contents:
            if path.exists() and not path.is_dir() and not _is_replaceable(path):
                raise InputError(
                    f"{path} exists, and Everlearn did not write it. Move it, or write elsewhere."
                )
        for path, content in contents.items():
            target = path.resolve()  # Write through a symbolic link, and keep the link.
            Store(str(target.parent)).write(target.name, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return list(contents)


def _is_replaceable(path: Path) -> bool:
    """Whether the file is one of ours, or is empty, as one from `mktemp` is."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1000)
    if start.startswith(b"%PDF"):
        return _OWN_PDF in path.read_bytes()
    if start.startswith(b"PAR1"):
        with suppress(OSError, ValueError):
            return pq.read_schema(path).names[: len(FIRST_COLUMNS)] == FIRST_COLUMNS
    return not start or bool(_OWN_START.match(start.decode(errors="replace")))
