"""The types of answers, and the base class that validates input and applies the thresholds."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Protocol, overload

import numpy as np

from trainers.data.task import Rows, Slot, Target
from trainers.errors import InputError
from trainers.store.manifest import DIGITS, Manifest

_SURROGATE = re.compile("[\ud800-\udfff]")


class Prediction(NamedTuple):
    """A method's raw prediction for one utterance, before any threshold is applied."""

    task: str
    intent: str | None = None
    slots: tuple[Slot, ...] | None = None
    confidence: float | None = None
    """From 0 to 1, and low for text unlike the training data. `serve` always sets it."""


class Ranked(NamedTuple):
    """One entry of a ranking of intents."""

    task: str
    intent: str
    score: float
    """From 0 to 1. It is not a probability, and only compares the intents of one utterance."""


@dataclass(frozen=True)
class Answer:
    """A model's answer to one utterance."""

    text: str
    task: str
    intent: str | None
    """The best intent, even if the text is out of scope. None if the model has only slots."""
    slots: tuple[Slot, ...] | None
    """None if the model has only intents."""
    confidence: float
    """From 0 to 1, and low for text unlike the training data."""
    in_scope: bool
    """Whether the confidence reaches the task's threshold."""
    shortened: bool = False
    """Whether the text is longer than `max_tokens`, so that its end was not read."""
    ranking: tuple[Ranked, ...] | None = None
    """The best intents, with `intent` first. None unless `top_k` was given."""

    def to_json(self) -> dict[str, Any]:
        """Return what `everlearn predict` prints. Fields that do not apply are left out."""
        found: dict[str, Any] = {"text": self.text, "task": self.task}
        if self.intent is not None:
            found["intent"] = self.intent
        if self.slots is not None:
            found["slots"] = [slot._asdict() for slot in self.slots]
        found |= {"confidence": self.confidence, "in_scope": self.in_scope}
        if self.shortened:
            found["shortened"] = True
        if self.ranking is not None:
            found["ranking"] = [ranked._asdict() for ranked in self.ranking]
        return found


class Serving(Protocol):
    """The functions of a `Method` that a saved model needs in order to answer."""

    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]: ...
    def classify(self, texts: Sequence[str]) -> list[str | None]: ...
    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]: ...
    def shortened(self, texts: Sequence[str]) -> list[bool]: ...


class Answering(ABC):
    """The base class of loaded models. It is thread-safe, and answers one batch at a time."""

    batch = 256
    """The number of utterances that are answered together."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._lock = threading.Lock()

    @property
    @abstractmethod
    def serving(self) -> Serving:
        """The object that makes the raw predictions."""

    def kept_rows(self) -> dict[str, Rows]:
        """Return the training rows that the model stores, by task."""
        return {}

    @property
    def target(self) -> Target:
        return self.manifest.target

    @property
    def tasks(self) -> dict[str, list[str]]:
        """Each task's intents, or its slot types in a model of slots alone."""
        return {name: list(task.labels) for name, task in self.manifest.tasks.items()}

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        texts: str,
        task: str | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
    ) -> Answer: ...

    @overload
    def predict(
        self,
        texts: Iterable[str],
        task: str | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
    ) -> list[Answer]: ...

    def predict(
        self,
        texts: str | Iterable[str],
        task: str | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
    ) -> Answer | list[Answer]:
        """Return the answer to one utterance, or a list of answers to several.

        Without `task`, the model finds the task. `threshold` replaces the calibrated out-of-scope
        thresholds. `top_k` adds a ranking of that many intents.
        """
        if isinstance(texts, str):
            return next(self.stream([texts], task, threshold, top_k))
        return list(self.stream(texts, task, threshold, top_k))

    def stream(
        self,
        texts: Iterable[str],
        task: str | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
    ) -> Iterator[Answer]:
        """Yield the answers of `predict` lazily, in constant memory."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, not {threshold}.")
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k must be 1 or more, not {top_k}.")
        if top_k and self.target == "slots":
            raise InputError("top_k ranks intents, and this model has only slots.")
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise InputError('Give the utterances alone, such as rows["text"].')
        known = None if task is None else self.manifest.require_task(task)
        remaining = iter(texts)
        while batch := list(islice(remaining, self.batch)):
            yield from self._answer(batch, known, threshold, top_k)

    def _answer(
        self, texts: Sequence[str], task: str | None, threshold: float | None, top_k: int | None
    ) -> Iterator[Answer]:
        for text in texts:
            if not isinstance(text, str):
                raise InputError(f"An utterance must be a string, not {text!r:.60}.")
            if _SURROGATE.search(text):
                raise InputError(f"An utterance holds an unpaired surrogate: {text!r:.60}.")
        with self._lock:
            predictions, rankings = self._predict(texts, task, top_k)
            shortened = self.serving.shortened(texts)
        for text, found, ranking, cut in zip(texts, predictions, rankings, shortened, strict=True):
            learned, is_blank = self.manifest.tasks[found.task], not text.strip()
            raw = 0.0 if is_blank else found.confidence or 0.0
            confidence = round(adjust_confidence(raw, found.intent, learned.exponents), DIGITS)
            minimum = learned.threshold if threshold is None else threshold
            in_scope = not is_blank and confidence >= minimum
            ranked = _answer_first(found, ranking) if top_k else None
            yield Answer(
                text, found.task, found.intent, found.slots, confidence, in_scope, cut, ranked
            )

    def _predict(
        self, texts: Sequence[str], task: str | None, top_k: int | None
    ) -> tuple[list[Prediction], list[list[Ranked]]]:
        merged = task is None and self.manifest.protocol != "task"
        found = self._classify(texts) if merged else self.serving.serve(texts, task)
        return found, self.serving.rank(texts, task, top_k) if top_k else [[] for _ in texts]

    def _classify(self, texts: Sequence[str]) -> list[Prediction]:
        """Classify among the intents of all tasks, as the `class` and `domain` protocols do.

        If several tasks have the predicted intent, the most confident one is reported.
        """
        intents = self.serving.classify(texts)
        candidates: list[list[Prediction]] = [[] for _ in texts]
        for task, learned in self.manifest.tasks.items():
            indices = [index for index, intent in enumerate(intents) if intent in learned.labels]
            served = self.serving.serve([texts[index] for index in indices], task)
            for index, found in zip(indices, served, strict=True):
                candidates[index].append(found._replace(intent=intents[index]))
        return [max(each, key=lambda found: (found.confidence, found.task)) for each in candidates]


def adjust_confidence(confidence: float, intent: str | None, exponents: dict[str, float]) -> float:
    """Increase the confidence of an intent with few rows. See `methods/calibration.py`."""
    return float(confidence ** exponents.get(intent or "", 1))


def _answer_first(answer: Prediction, ranking: list[Ranked]) -> tuple[Ranked, ...]:
    """Move the predicted intent to the top of a ranking, and leave the scores in their order.

    The two can disagree after a tie, or when the prediction was generated greedily.
    """
    first, names = (answer.task, str(answer.intent)), [ranked[:2] for ranked in ranking]
    same = [name for name in names if name == first] or [n for n in names if n[1] == first[1]]
    names = [first, *(name for name in names if name not in same[:1])]
    scores = (round(min(max(ranked.score, 0.0), 1.0), DIGITS) for ranked in ranking)
    return tuple(
        Ranked(task, intent, score) for (task, intent), score in zip(names, scores, strict=False)
    )


def best_columns(
    scores: np.ndarray, columns: Sequence[tuple[str, str]], count: int
) -> list[list[Ranked]]:
    """Return the `count` best columns of each row. `columns` gives their tasks and intents."""
    best = (-scores).argsort(1, stable=True)[:, :count]
    return [
        [Ranked(columns[n][0], columns[n][1], float(row[n])) for n in chosen]
        for row, chosen in zip(scores, best.tolist(), strict=True)
    ]
