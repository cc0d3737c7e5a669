"""Reading the JSON export of a Microsoft LUIS app. `spans.py` converts the entities' offsets."""

from collections.abc import Iterator
from typing import Any

from trainers.data.files.exports.parsing import Schema, validate, warn_left_out
from trainers.data.files.table import Row


class Utterance(Schema):
    text: str
    intent: str
    entities: list[dict[str, Any]] | None = None


class App(Schema):
    utterances: list[Utterance]
    patterns: list[Any] | None = None


def rows(where: str, document: Any) -> Iterator[Row]:
    app = validate(App, document, where, "LUIS")
    warn_left_out(where, len(app.patterns or ()), "pattern(s)")
    for number, each in enumerate(app.utterances, 1):
        cells = {"text": each.text, "intent": each.intent, "slots": each.entities or []}
        yield Row(f"{where}, utterance {number}", cells)
