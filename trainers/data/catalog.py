"""The catalog of public data sets, with their authors, licences and files."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from trainers.data.spec import Credit


class PinnedFile(NamedTuple):
    """A file at a fixed commit of a GitHub repository, with the hash that it must have."""

    path: str
    """The path has the form `owner/repository/commit/path`, on GitHub and on a mirror."""
    sha256: str


class Source(NamedTuple):
    """A public data set. Its files are keyed by their role, such as `train` or `dev_text`."""

    credit: Credit
    files: dict[str, PinnedFile]


@cache
def catalog() -> dict[str, Source]:
    """Read `catalog.toml`, and return its data sets by name."""
    entries = tomllib.loads(files("trainers.data").joinpath("catalog.toml").read_text("utf-8"))
    return {
        name: Source(
            Credit(name, entry["authors"], entry["licence"]),
            {role: PinnedFile(**file) for role, file in entry["files"].items()},
        )
        for name, entry in entries.items()
    }
