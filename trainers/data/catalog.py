"""The public data sets: who made them, on what terms, and which files hold them."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from trainers.data.spec import Credit


class PinnedFile(NamedTuple):
    path: str
    """`owner/repository/commit/path`, on GitHub or under a mirror."""
    sha256: str


class Source(NamedTuple):
    credit: Credit
    files: dict[str, PinnedFile]


@cache
def catalog() -> dict[str, Source]:
    entries = tomllib.loads(files("trainers.data").joinpath("catalog.toml").read_text("utf-8"))
    return {
        name: Source(
            Credit(name, entry["authors"], entry["licence"]),
            {role: PinnedFile(**file) for role, file in entry["files"].items()},
        )
        for name, entry in entries.items()
    }
