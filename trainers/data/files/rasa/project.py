"""Recognising a Rasa project, and finding the files that hold its NLU examples."""

import re
from pathlib import Path

from trainers.data.files.rasa import markdown, yamlfile
from trainers.data.files.splits import parse_split_name
from trainers.data.files.text import has_line
from trainers.data.task import Split

_SETTINGS_FILES = ("config.y*ml", "domain.y*ml", "domain/**/*.y*ml")
_SETTINGS = re.compile(r"(recipe|assistant_id|pipeline|policies|intents|responses):")
_JSON_DATA = re.compile(r'.*"rasa_nlu_data"')


def is_project(folder: Path) -> bool:
    """Return whether the folder has a Rasa configuration or domain file."""
    files = (file for pattern in _SETTINGS_FILES for file in folder.glob(pattern))
    return any(file.is_file() and has_line(file, _SETTINGS) for file in files)


def is_without_examples(path: Path) -> bool:
    """Return whether a YAML or Markdown file holds something else, such as stories or flows."""
    if not path.is_file():
        return False
    if path.suffix.lower() == markdown.SUFFIX:
        return not markdown.holds_examples(path)
    return path.suffix.lower() in yamlfile.SUFFIXES and yamlfile.is_without_examples(path)


def is_nlu_file(path: Path) -> bool:
    """Return whether Rasa would train on a file that `is_without_examples` has not ruled out."""
    if not path.is_file():
        return False
    if path.suffix.lower() in yamlfile.SUFFIXES:
        return has_line(path, yamlfile.NLU_KEY)
    if path.suffix.lower() == ".json":
        return has_line(path, _JSON_DATA)
    return path.suffix.lower() == markdown.SUFFIX


def split_of(relative: Path) -> Split | None:
    """Return the split that a file's path within a project names, if any.

    `test/cards.yml`, `test_data.yml` and `nlu_test.yml` are test files, but `speed_test.yml` is
    not.
    """
    names = map(parse_split_name, (*relative.parent.parts, relative.stem))
    return next((split for rest, split in names if split and rest.lower() in ("", "nlu")), None)
