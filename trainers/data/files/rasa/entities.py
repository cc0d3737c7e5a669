"""Parsing the entity annotations in a Rasa example, such as `fly to [Rome](city)`."""

import json
import re

from trainers.data.files import limits
from trainers.data.files.spans import slot_name
from trainers.data.files.table import Row, error_location
from trainers.data.task import Slot
from trainers.errors import InputError

_ENTITY = re.compile(
    r"""\[(?P<value>[^\[\]]+)\]
    (?: \((?P<name>[^:()]+)(?::[^)]*)?(?P<closed>\))?  # [Paris](city), [NYC](city:New York)
      | (?=\{|\[\s*\{)                                 # [Paris]{"entity": "city"}, or a list
    )""",
    re.VERBOSE,
)


def example_row(where: str, annotated: str, intent: str) -> Row:
    """Convert an annotated Rasa example into a row with a text, an intent and slots."""
    with error_location(where):
        text, slots = parse_entities(annotated.strip())
    return Row(where, {"text": text, "intent": intent, "slots": slots})


def parse_entities(annotated: str) -> tuple[str, tuple[Slot, ...]]:
    """Return the text without its annotations, and the slots that they mark in it."""
    limits.check("the example", len(annotated), limits.UTTERANCE_CHARACTERS, "characters")
    text, position = "", 0
    slots: list[Slot] = []
    while match := _ENTITY.search(annotated, position):
        text += annotated[position : match.start()]
        if match["name"] is None:
            names, position = _json_names(annotated, match.end())
        elif match["closed"]:
            names, position = [match["name"].strip(" \t\"'“”‘’")], match.end()
        else:
            raise InputError(f"the entity {match[0][:40]!r} lacks its closing bracket.")
        value = match["value"]
        slots += [Slot(name, value, len(text), len(text) + len(value)) for name in names]
        text += value
    return text + annotated[position:], tuple(slots)


def _json_names(annotated: str, start: int) -> tuple[list[str], int]:
    """Parse the JSON annotation at `start`, and return its slot names and where it ends."""
    try:
        found, end = json.JSONDecoder().raw_decode(annotated, start)
        entities = found if isinstance(found, list) else [found]
        names = [slot_name(entity["entity"], entity.get("role")) for entity in entities]
        return list(dict.fromkeys(names)), end
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f'expected {{"entity": "name"}} where it says {annotated[start:][:40]!r}.'
        ) from None
