"""Converts an answer to the response format of Rasa's `/model/parse`."""

from typing import Any

from trainers.answering.answers import Answer
from trainers.data.task import Slot
from trainers.store.manifest import DIGITS

RANKING_LENGTH = 10
FALLBACK = "nlu_fallback"


def parse_result(answer: Answer, threshold: float) -> dict[str, Any]:
    """Return an answer in Rasa's format.

    An out-of-scope utterance gets the fallback intent, with the threshold as its confidence.
    """
    confidence = answer.confidence if answer.intent else 0.0
    intent: dict[str, Any] = {"name": answer.intent, "confidence": confidence}
    ranking = [intent] if answer.intent else []
    if answer.ranking:  # scale the scores so that the first one equals the confidence
        first, *rest = answer.ranking
        scale = answer.confidence / (first.score or 1)
        ranking += [{"name": r.intent, "confidence": round(scale * r.score, DIGITS)} for r in rest]
    if answer.intent and not answer.in_scope:
        ranking.insert(0, intent := {"name": FALLBACK, "confidence": threshold})
    entities = list(map(_entity, answer.slots or ()))
    return {"text": answer.text, "intent": intent, "entities": entities, "intent_ranking": ranking}


def _entity(slot: Slot) -> dict[str, Any]:
    """Convert a slot to an entity. The slot type `entity.role` becomes an entity with a role."""
    entity, _, role = slot.name.partition(".")
    found = {"entity": entity, "value": slot.value, "start": slot.start, "end": slot.end}
    return found | ({"role": role} if role else {}) | {"extractor": "Everlearn"}
