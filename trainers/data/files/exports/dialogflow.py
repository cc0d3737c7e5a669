"""Reading Google Dialogflow agents of the ES or CX edition, from a zip archive or a folder.

Both have `agent.json`. ES also has `intents/NAME.json` and `intents/NAME_usersays_LANGUAGE.json`.
CX has `intents/NAME/NAME.json` and `intents/NAME/trainingPhrases/LANGUAGE.json`. NAME may be
truncated or escaped, so the intent's name is read from inside its file.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from pydantic import AliasChoices, Field

from trainers.data.files.archives import ZIP_ERRORS, Files, json_files
from trainers.data.files.columns import ReadOptions
from trainers.data.files.exports.parsing import S, Schema, join_parts, validate, warn_left_out
from trainers.data.files.jsontext import json_values
from trainers.data.files.table import NoDataError, Row, Table, reading_as
from trainers.errors import InputError

# `agent.json` at the top of an archive, or one folder down.
_AGENT = re.compile(r"([^/]+/)?agent\.json")
# The paths of training phrases in each edition, as the module's docstring describes them.
_ES_PHRASES = re.compile(r"(?P<intent>intents/[^/]+)_usersays_(?P<language>[\w-]{1,20})\.json")
_CX_PHRASES = re.compile(
    r"(?P<folder>intents/(?P<name>[^/]+))/trainingPhrases/(?P<language>[\w-]{1,20})\.json"
)


def _es_or_cx(es: str, cx: str, **options: Any) -> Any:
    """Declare a field that has one key in ES and another in CX."""
    return Field(validation_alias=AliasChoices(cx, es), **options)


class Part(Schema):
    """A piece of a training phrase, which is a slot's value if it is annotated."""

    text: str = ""
    alias: str | None = _es_or_cx("alias", "parameterId", default=None)
    meta: str | None = None
    """The entity's type, such as `@sys.date`."""

    @property
    def slot(self) -> str | None:
        """The slot's name, which is the parameter's name or else the entity's type."""
        return None if self.meta == "@sys.ignore" else self.alias or (self.meta or "").lstrip("@")


class Phrase(Schema):
    data: list[Part] = _es_or_cx("data", "parts")
    is_template: bool = False


class Phrases(Schema):
    training_phrases: list[Phrase] = Field(default_factory=list)


class Intent(Schema):
    name: str = _es_or_cx("name", "displayName")
    fallback: bool = _es_or_cx("fallbackIntent", "isFallback", default=False)


class Agent(Schema):
    language: str = _es_or_cx("language", "defaultLanguageCode")


def is_agent(path: Path) -> bool:
    if path.is_dir():
        return (path / "agent.json").is_file() and (path / "intents").is_dir()
    with reading_as(path, "a zip archive", *ZIP_ERRORS), ZipFile(path) as archive:
        return any(map(_AGENT.fullmatch, archive.namelist()))


def read_agent(path: Path, options: ReadOptions) -> Iterator[Table]:
    """Yield a table for each of the agent's languages, starting with the default language."""
    with json_files(path) as files:
        # Zipping a folder by hand puts the folder itself into the archive.
        roots = [name.removesuffix("agent.json") for name in files if _AGENT.fullmatch(name)]
        if "" not in roots and len(roots) != 1:
            raise NoDataError(f"{path}: not one Dialogflow agent. Unpack any other zip archive.")
        root = min(roots)
        inside = {name.removeprefix(root): files[name] for name in files if name.startswith(root)}
        default = _load(Agent, path, inside, "agent.json").language.lower()
        languages = _rows_by_language(path, inside)
    for language in sorted(languages, key=lambda each: (each != default, each)):
        suffix = "" if language == default else f"-{language}"
        yield Table(str(path), languages[language], has_user_columns=False, suffix=suffix)


def _rows_by_language(path: Path, files: Files) -> dict[str, list[Row]]:
    """Read the training phrases of each language.

    Templates are left out. So are the phrases of fallback intents, which are examples of what no
    intent should match.
    """
    load_intent = cache(partial(_load, Intent, path, files))
    rows = defaultdict(list)
    templates = negatives = 0
    for name, intent_file, language in _phrase_files(files):
        intent, where = load_intent(intent_file), str(path / name[:200])
        for number, phrase in enumerate(_load(Phrases, path, files, name).training_phrases, 1):
            if intent.fallback:
                negatives += 1
            elif phrase.is_template:
                templates += 1
            else:
                cells = join_parts((part.text, part.slot) for part in phrase.data)
                rows[language].append(
                    Row(f"{where}, phrase {number}", cells | {"intent": intent.name})
                )
    warn_left_out(str(path), templates, "template(s)")
    warn_left_out(str(path), negatives, "negative example(s) in fallback intents")
    return rows


def _phrase_files(files: Files) -> Iterator[tuple[str, str, str]]:
    """Yield each file of training phrases, with its intent's file and its language."""
    for name in sorted(files):
        if match := _ES_PHRASES.fullmatch(name):
            yield name, f"{match['intent']}.json", match["language"].lower()
        elif match := _CX_PHRASES.fullmatch(name):
            yield name, f"{match['folder']}/{match['name']}.json", match["language"].lower()


def _load(schema: type[S], path: Path, files: Files, name: str) -> S:
    """Read one of the agent's JSON files and validate it against `schema`."""
    where = str(path / name)
    if name not in files:
        raise InputError(f"{where} is missing, so its intent has no name.")
    values = [value for _, value in json_values(files[name](), where)]
    if len(values) != 1:
        raise InputError(f"{where}: expected one JSON value.")
    # ES keeps the phrases in a bare list.
    value = {"trainingPhrases": values[0]} if isinstance(values[0], list) else values[0]
    return validate(schema, value, where, "Dialogflow")
