"""Writing the report and the tables where the user says, over no file but Everlearn's own."""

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
"""The file's own details come last. A paper that includes a figure has that figure's earlier."""
_OWN_START = re.compile(
    f"{','.join(FIRST_COLUMNS)},|{re.escape(LATEX_START)}\n|{SVG_START}"
    "|\n*<!doctype html>\n.*\n<title>Everlearn report</title>\n",
    re.DOTALL,
)
"""How the CSV, LaTeX and SVG files and the page begin, in every version."""


def write_files(contents: Mapping[Path, bytes]) -> list[Path]:
    """Write each file whole. None is written if one would replace a file of the user's."""
    try:
        for path in contents:
            if path.exists() and not path.is_dir() and not _is_replaceable(path):
                raise InputError(
                    f"{path} exists, and Everlearn did not write it. Move it, or write elsewhere."
                )
        for path, content in contents.items():
            target = path.resolve()  # a link stays a link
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
