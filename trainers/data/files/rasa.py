"""Rasa's NLU training data in YAML. Entities become slots."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from trainers.data.files import limits
from trainers.data.files.columns import Wanted
from trainers.data.files.table import NoDataError, Row, Table, located
from trainers.data.files.text import read_text
from trainers.data.task import Slot
from trainers.errors import InputError

SUFFIXES = (".yml", ".yaml")
_SECTIONS = ("stories", "rules", "responses", "pipeline", "synonym", "regex", "lookup")
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ENTITY = re.compile(
    r"""\[(?P<value>[^\[\]]+)\]
    (?: \((?P<name>[^:()]+)(?::[^)]*)?\)  # [Paris](city), [NYC](city:New York)
      | (?=\{|\[\s*\{)                    # [Paris]{"entity": "city"}, or a list of such
    )""",
    re.VERBOSE,
)


def is_other_rasa_file(path: Path) -> bool:
    """A project keeps its stories, rules and lookups in YAML too, beside the NLU data."""
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    keys = set(re.findall(r"^[- ]*(\w+):", _read(path), re.MULTILINE))
    return not keys.isdisjoint(_SECTIONS) and not keys >= {"intent", "examples"}


def _read(path: Path) -> str:
    limits.check(path, path.stat().st_size, limits.YAML_BYTES, "bytes in a YAML file")
    return read_text(path)


def read_rasa(path: Path, wanted: Wanted) -> Iterator[Table]:
    """Works on YAML's nodes, which know their lines and keep `yes` and `007` as written."""
    text = _read(path)
    try:
        _check_structure(text, path)
        documents = list(yaml.compose_all(text, _LOADER))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    sections = [section for document in documents for section in _under(document, "nlu")]
    if not sections:
        raise NoDataError(f"{path}: no 'nlu' section, so this is not Rasa NLU data.")
    rows = (row for nlu in sections for item in _items(nlu, path) for row in _rows(item, path))
    yield Table(str(path), rows, named_by_user=False)


def _check_structure(text: str, path: Path) -> None:
    aliases = depth = 0
    for event in yaml.parse(text, _LOADER):
        aliases += isinstance(event, yaml.AliasEvent)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        limits.check(path, aliases, limits.YAML_ALIASES, "YAML aliases")
        limits.check(path, depth, limits.YAML_DEPTH, "levels of nesting")


def _at(path: Path, node: yaml.Node, offset: int = 0) -> str:
    return f"{path}, line {node.start_mark.line + 1 + offset}"


def _under(node: yaml.Node, key: str) -> list[yaml.Node]:
    """Every value of a key: files that were joined end to end repeat theirs."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [value for name, value in pairs if name.value == key]


def _items(node: yaml.Node, path: Path) -> list[yaml.Node]:
    if node.value and not isinstance(node, yaml.SequenceNode):
        raise InputError(f"{_at(path, node)}: expected a list, each item starting with '- '.")
    return list(node.value)


def _rows(item: yaml.Node, path: Path) -> Iterator[Row]:
    if any(_under(item, kind) for kind in ("synonym", "regex", "lookup")):
        return
    intents, blocks = _under(item, "intent"), _under(item, "examples")
    if len(intents) != 1 or not isinstance(intents[0], yaml.ScalarNode) or not blocks:
        raise InputError(f"{_at(path, item)}: expected one 'intent' and its 'examples'.")
    if not intents[0].value.strip():
        raise InputError(f"{_at(path, item)}: the intent is empty.")
    for block in blocks:
        for where, annotated in _examples(block, path):
            with located(where):
                text, slots = parse_entities(annotated.strip())
            yield Row(where, {"text": text, "intent": intents[0].value, "slots": slots})


def _examples(block: yaml.Node, path: Path) -> Iterator[tuple[str, str]]:
    if not isinstance(block, yaml.ScalarNode):
        for item in _items(block, path):
            text = next(iter(_under(item, "text")), item)
            if not isinstance(text, yaml.ScalarNode):
                raise InputError(f"{_at(path, item)}: expected a text. Put it in quotes.")
            yield _at(path, text), text.value
        return
    if block.style == ">":
        raise InputError(f"{_at(path, block)}: '>' joins the examples into one. Write '|'.")
    for offset, line in enumerate(map(str.strip, block.value.split("\n")), block.style == "|"):
        if line.startswith("-"):
            yield _at(path, block, offset), line[1:]
        elif line and not line.startswith("#"):
            raise InputError(f"{_at(path, block, offset)}: an example must start with '- '.")


def parse_entities(annotated: str) -> tuple[str, tuple[Slot, ...]]:
    """The text without its annotations, and the slots that they mark in it."""
    limits.check("the example", len(annotated), limits.UTTERANCE_CHARACTERS, "characters")
    text, position = "", 0
    slots: list[Slot] = []
    while match := _ENTITY.search(annotated, position):
        text += annotated[position : match.start()]
        names, position = [match["name"]], match.end()
        if match["name"] is None:
            names, position = _entity_names(annotated, position)
        value = match["value"]
        slots += [Slot(name.strip(), value, len(text), len(text) + len(value)) for name in names]
        text += value
    return text + annotated[position:], tuple(slots)


def _entity_names(annotated: str, start: int) -> tuple[list[Any], int]:
    try:
        found, end = json.JSONDecoder().raw_decode(annotated, start)
        names = [entity["entity"] for entity in (found if isinstance(found, list) else [found])]
        return list(dict.fromkeys(map(str, names))), end
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f'expected {{"entity": "name"}} where it says {annotated[start:][:40]!r}.'
        ) from None
