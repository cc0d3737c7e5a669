"""The format numbers of stored JSON documents, and the upgrade of documents in older formats."""

import json
from typing import Any, Literal

from trainers.errors import InputError
from trainers.hashing import digest

FORMAT = 2
"""The current format of records, jobs and model folders."""
PACKED_FORMAT = 1
Kind = Literal["record", "job", "model", "packed"]


def read_document(data: bytes, kind: Kind, place: object) -> dict[str, Any]:
    """Parse a stored JSON document, and upgrade it to the current format of its kind.

    Raises `InputError`, which names `place`, if a later version of Everlearn wrote it. Raises
    `ValueError` if it is not JSON or has no format number.
    """
    document = json.loads(data)
    number = document.get("format") if isinstance(document, dict) else None
    if not isinstance(number, int) or number < 1:
        raise ValueError("it has no format number")
    current = PACKED_FORMAT if kind == "packed" else FORMAT
    if number > current:
        raise InputError(f"{place} was written by a later Everlearn: upgrade to open it.")
    return upgrade_from_1(document, kind) if number < current else document


def upgrade_from_1(document: dict[str, Any], kind: Kind) -> dict[str, Any]:
    """Fill in what format 1 did not store, with the values that keep its meaning."""
    if kind == "record":
        # This comes first: the key is the digest of the spec exactly as it was stored.
        document["key"] = digest(document["spec"])
        # Format 1 used bfloat16 on every GPU that supported it.
        document["spec"]["precision"] = (
            "bfloat16" if document.get("device") == "cuda" else "float32"
        )
        document["pooling_only"] = True
    if kind == "job":
        # Assume the user's own data, since a user's file may have a built-in benchmark's name.
        document["built_in"] = False
    return document | {"format": FORMAT}
