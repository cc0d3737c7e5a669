"""Reading Azure Conversational Language Understanding (CLU) projects and utterance files."""

from collections.abc import Iterator
from typing import Any, Literal

from trainers.data.files.exports.parsing import Schema, validate
from trainers.data.files.table import Row


class Entity(Schema):
    category: str
    offset: int
    length: int


class Utterance(Schema):
    text: str
    intent: str
    entities: list[Entity] | None = None
    dataset: str | None = None
    """The split, which is Train or Test."""


class Assets(Schema):
    utterances: list[Utterance]


class Project(Schema):
    assets: Assets
    string_index_type: Literal["Utf16CodeUnit"] = "Utf16CodeUnit"
    """The unit of the offsets. `spans.py` assumes UTF-16 for CLU, so any other is refused."""


def rows(where: str, document: Any) -> Iterator[Row]:
    for number, each in enumerate(validate(Project, document, where, "CLU").assets.utterances, 1):
        slots = list(map(dict, each.entities or ()))
        cells = {"text": each.text, "intent": each.intent, "slots": slots, "split": each.dataset}
        yield Row(f"{where}, utterance {number}", cells)
