"""An answer as Rasa's `/model/parse` gives it."""

from typing import Any

from trainers.answering.answers import Answer
from trainers.data.task import Slot
from trainers.store.manifest import DIGITS

RANKED = 10
FALLBACK = "nlu_fallback"


def parse_result(answer: Answer, threshold: float) -> dict[str, Any]:
    """Out of scope, the intent is the fallback, with the threshold for its confidence."""
    confidence = answer.confidence if answer.intent else 0.0
    intent: dict[str, Any] = {"name": answer.intent, "confidence": confidence}
    ranking = [intent] if answer.intent else []
    if answer.ranking:  # a client may compare the rest with the first, so they are scaled alike
        first, *rest = answer.ranking
        scale = answer.confidence / (first.score or 1)
        ranking += [{"name": r.intent, "confidence": round(scale * r.score, DIGITS)} for r in rest]
    if answer.intent and not answer.in_scope:
        ranking.insert(0, intent := {"name": FALLBACK, "confidence": threshold})
    entities = list(map(_entity, answer.slots or ()))
    return {"text": answer.text, "intent": intent, "entities": entities, "intent_ranking": ranking}


def _entity(slot: Slot) -> dict[str, Any]:
    """An entity with a role was read as the slot type `entity.role`."""
    entity, _, role = slot.name.partition(".")
    found = {"entity": entity, "value": slot.value, "start": slot.start, "end": slot.end}
    return found | ({"role": role} if role else {}) | {"extractor": "Everlearn"}
