"""Reading the exports of other NLU tools. Each has a fixed schema, so no options are needed."""

from collections.abc import Iterable
from typing import Any

from trainers.data.files.exports import clu, luis, snips, watson
from trainers.data.files.table import Row
from trainers.errors import InputError


def exported_rows(where: str, document: Any) -> Iterable[Row] | None:
    """Recognise a JSON document as a tool's export and return its rows, or else return None."""
    match document:
        case {"luis_schema_version": _}:
            return luis.rows(where, document)
        case {"assets": {"utterances": list()}}:
            return clu.rows(where, document)
        case [{"text": _, "intent": _, "language": _, "dataset": "Train" | "Test", **rest}, *_] if (
            rest.keys() <= {"entities"}
        ):
            return clu.rows(where, {"assets": {"utterances": document}})
        case {"intents": dict(), "entities": dict()}:
            return snips.rows(where, document)
        case {"workspace": workspace} | workspace if watson.is_workspace(workspace):
            return watson.rows(where, workspace)
        case {"interactionModel": _}:
            raise InputError(
                f"{where}: an Alexa interaction model, which cannot be read. Its samples are "
                "templates such as 'rent a {boat}'. Save real utterances as a table."
            )
        case {"intents": [{"id": _}, *_], "train": [{"utterance": _}, *_]}:
            raise InputError(
                f"{where}: an AutoIntent data set, which cannot be read. Its labels are the "
                "numbers of intents. Save its rows with the intents' names as a table."
            )
    return None
