"""Reading NLU data in the YAML format of Rasa 2 and later."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from trainers.data import yaml_limits
from trainers.data.files import limits
from trainers.data.files.columns import ReadOptions
from trainers.data.files.rasa.entities import example_row
from trainers.data.files.table import NoDataError, Row, Table, error_location
from trainers.data.files.text import read_text
from trainers.errors import InputError

SUFFIXES = (".yml", ".yaml")
# A line that starts with the key `nlu` or `intent`, which may be quoted or inside a list or map.
NLU_KEY = re.compile(r"""[\s{"'-]*(nlu|intent)["']?\s*:""", re.IGNORECASE)
_LEXICONS = ("synonym", "regex", "lookup")
# The top-level keys of dialogue data, tests, domains, configurations, endpoints and credentials.
_OTHER_KEYS = re.compile(
    "stories|rules|flows|test_cases|responses|intents|entities|slots|actions|forms|session_config"
    "|recipe|pipeline|policies|action_endpoint|tracker_store|event_broker|nlg|rest|rasa|socketio"
)


def read_yaml(path: Path, options: ReadOptions) -> Iterator[Table]:
    sections = [section for document in _documents(path) for section in _values_of(document, "nlu")]
    if not sections:
        raise NoDataError(f"{path}: no 'nlu' section, so this is not Rasa NLU data.")
    rows = (row for nlu in sections for item in _items(nlu, path) for row in _rows(item, path))
    yield Table(str(path), rows, has_user_columns=False)


def is_without_examples(path: Path) -> bool:
    """Return whether the file is empty, or is a Rasa file without any intent's examples."""
    try:
        return all(map(_is_other_document, _documents(path)))
    except InputError:
        return False


def _is_other_document(document: yaml.Node) -> bool:
    """Return whether a YAML document is empty or has only stories, settings, synonyms and such."""
    if not isinstance(document, yaml.MappingNode):
        return not document.value
    for nlu in _values_of(document, "nlu"):
        # In endpoints.yml, `nlu` holds the address of a server.
        if nlu.value and not _values_of(nlu, "url") and not all(map(_is_lexicon, nlu.value)):
            return False
    if not all(map(_lists_only_names, _values_of(document, "intents"))):
        return False
    keys = {_key(name) for name, _ in document.value}
    return keys <= {"version", "nlu"} or any(map(_OTHER_KEYS.fullmatch, keys))


def _lists_only_names(intents: yaml.Node) -> bool:
    """Return whether an `intents` section lists only names and settings, as a Rasa domain does.

    Other tools list examples under the same key, and such a file must not be skipped silently.
    """
    if not isinstance(intents, yaml.SequenceNode):
        return not intents.value
    pairs = (p for item in intents.value if isinstance(item, yaml.MappingNode) for p in item.value)
    return not any(
        isinstance(value, yaml.SequenceNode) or _key(name) == "examples"
        for name, value in pairs
        if not _key(name).endswith("_entities")
    )


def _documents(path: Path) -> list[yaml.Node]:
    """Parse the file into YAML nodes, which keep line numbers and leave `yes` and `007` as text."""
    limits.check(path, path.stat().st_size, limits.YAML_BYTES, "bytes in a YAML file")
    text = read_text(path)
    try:
        with error_location(path):
            yaml_limits.check_structure(text)
        return list(yaml.compose_all(text, yaml_limits.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None


def _location(path: Path, node: yaml.Node, offset: int = 0) -> str:
    return f"{path}, line {node.start_mark.line + 1 + offset}"


def _values_of(node: yaml.Node, key: str) -> list[yaml.Node]:
    """Return every value of a key in a mapping. Concatenated files can repeat a key."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [value for name, value in pairs if _key(name) == key]


def _key(name: yaml.Node) -> str:
    return name.value.lower() if isinstance(name, yaml.ScalarNode) else ""


def _is_lexicon(item: yaml.Node) -> bool:
    """Return whether an item of the `nlu` list is a synonym, regex or lookup table."""
    return any(_values_of(item, kind) for kind in _LEXICONS) and not _values_of(item, "intent")


def _items(node: yaml.Node, path: Path) -> list[yaml.Node]:
    if node.value and not isinstance(node, yaml.SequenceNode):
        raise InputError(f"{_location(path, node)}: expected a list, each item starting with '- '.")
    return list(node.value)


def _rows(item: yaml.Node, path: Path) -> Iterator[Row]:
    """Yield the examples of one item of the `nlu` list."""
    if _is_lexicon(item):
        return
    intents, blocks = _values_of(item, "intent"), _values_of(item, "examples")
    if len(intents) != 1 or not isinstance(intents[0], yaml.ScalarNode) or not blocks:
        raise InputError(f"{_location(path, item)}: expected one 'intent' and its 'examples'.")
    if any(_values_of(item, kind) for kind in _LEXICONS):
        raise InputError(
            f"{_location(path, item)}: an intent needs its own item, starting with '- '."
        )
    if not intents[0].value.strip():
        raise InputError(f"{_location(path, item)}: the intent is empty.")
    for block in blocks:
        for where, annotated in _examples(block, path):
            yield example_row(where, annotated, intents[0].value)


def _examples(block: yaml.Node, path: Path) -> Iterator[tuple[str, str]]:
    """Yield the location and annotated text of each example in a YAML list or a `|` block."""
    if not isinstance(block, yaml.ScalarNode):
        for item in _items(block, path):
            text = next(iter(_values_of(item, "text")), item)
            if not isinstance(text, yaml.ScalarNode):
                raise InputError(f"{_location(path, item)}: expected a text. Put it in quotes.")
            yield _location(path, text), text.value
        return
    if block.style == ">":
        raise InputError(f"{_location(path, block)}: '>' joins the examples into one. Write '|'.")
    first_offset = 1 if block.style == "|" else 0  # The text starts on the line after the `|`.
    for offset, line in enumerate(map(str.strip, block.value.split("\n")), first_offset):
        if line in ("", "-") or line.startswith("#"):
            continue
        if not line.startswith("-"):
            raise InputError(f"{_location(path, block, offset)}: an example must start with '- '.")
        yield _location(path, block, offset), line[1:]
