"""Helpers that the readers of other tools' exports share."""

import logging
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from trainers.data.task import Slot
from trainers.errors import InputError

log = logging.getLogger(__name__)


class Schema(BaseModel):
    """The base of the export schemas. Keys may be in camel case, and unknown keys are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)


S = TypeVar("S", bound=Schema)


def validate(schema: type[S], value: Any, where: str, tool: str) -> S:
    """Parse a JSON value with `schema`, and report the first mismatch as an `InputError`."""
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = "/".join(str(step)[:80] for step in first["loc"]) or "the file"
        raise InputError(f"{where}: not as {tool} writes it: {place}: {first['msg']}.") from None


def join_parts(parts: Iterable[tuple[str, str | None]]) -> dict[str, Any]:
    """Join the pieces of an utterance into its `text` and `slots` cells.

    Each piece is a pair of its text and its slot's name, which is None outside a slot.
    """
    text, slots = "", []
    for part, name in parts:
        if name and (value := part.strip()):
            start = len(text) + part.index(value)
            slots.append(Slot(name, value, start, start + len(value)))
        text += part
    return {"text": text, "slots": slots}


def warn_left_out(where: str, count: int, what: str) -> None:
    if count:
        log.warning("Left out %d %s of %s.", count, what, where)
