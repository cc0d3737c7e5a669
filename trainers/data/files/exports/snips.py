"""Reading a Snips NLU data set in JSON."""

from collections.abc import Iterator
from typing import Any

from trainers.data.files.exports.parsing import Schema, join_parts, validate
from trainers.data.files.table import Row


class Chunk(Schema):
    text: str
    entity: str | None = None
    slot_name: str | None = None


class Utterance(Schema):
    data: list[Chunk]


class Intent(Schema):
    utterances: list[Utterance]


class Dataset(Schema):
    intents: dict[str, Intent]


def rows(where: str, document: Any) -> Iterator[Row]:
    for name, intent in validate(Dataset, document, where, "Snips").intents.items():
        for number, each in enumerate(intent.utterances, 1):
            cells = join_parts((part.text, part.slot_name or part.entity) for part in each.data)
            yield Row(
                f"{where}, intent {name[:80]!r}, utterance {number}", cells | {"intent": name}
            )
