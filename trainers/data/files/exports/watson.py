"""Reading an IBM Watson Assistant dialog skill, or the workspace inside an actions skill."""

from collections.abc import Iterator
from typing import Any

from trainers.data.files.exports.parsing import Schema, validate, warn_left_out
from trainers.data.files.table import Row


class Mention(Schema):
    entity: str
    location: tuple[int, int]
    """The start and the exclusive end, in characters."""


class Example(Schema):
    text: str
    mentions: list[Mention] | None = None
    entities: list[dict[str, Any]] | None = None
    """Watson does not write this key, but similar files from other tools keep spans in it."""


class Intent(Schema):
    intent: str
    examples: list[Example] | None = None


class Workspace(Schema):
    intents: list[Intent]
    counterexamples: list[Any] | None = None


def is_workspace(value: Any) -> bool:
    """Return whether the value is a Watson workspace, whose intents list examples as objects.

    Other JSON files have the same keys, but list their examples as strings.
    """
    intents = value.get("intents") if isinstance(value, dict) else None
    for intent in intents if isinstance(intents, list) else ():
        match intent:
            case {"intent": _, "examples": [first, *_]}:
                return isinstance(first, dict)
    return False


def rows(where: str, document: Any) -> Iterator[Row]:
    workspace = validate(Workspace, document, where, "Watson Assistant")
    warn_left_out(where, len(workspace.counterexamples or ()), "counterexample(s)")
    for intent in workspace.intents:
        for number, example in enumerate(intent.examples or (), 1):
            slots = [(*mention.location, mention.entity) for mention in example.mentions or ()]
            cells = {
                "text": example.text,
                "intent": intent.intent,
                "slots": slots or example.entities or [],
            }
            yield Row(f"{where}, intent {intent.intent[:80]!r}, example {number}", cells)
