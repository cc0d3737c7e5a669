"""What a model answers, and the checks and thresholds that every kind of model shares."""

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
    task: str
    intent: str | None = None
    slots: tuple[Slot, ...] | None = None
    confidence: float | None = None
    """From 0 to 1, low for text unlike anything learned. `serve` always gives it."""


class Ranked(NamedTuple):
    task: str
    intent: str
    score: float
    """From 0 to 1, and no probability. It compares the intents of one utterance."""


@dataclass(frozen=True)
class Answer:
    text: str
    task: str
    intent: str | None
    """The best one, in scope or not. None from a model of slots alone."""
    slots: tuple[Slot, ...] | None
    """None from a model of intents alone."""
    confidence: float
    """From 0 to 1, low for text unlike anything learned."""
    in_scope: bool
    shortened: bool = False
    """The text is longer than `max_tokens`, and its end was not read."""
    ranking: tuple[Ranked, ...] | None = None
    """With `top_k`: the best intents, `intent` first."""

    def to_json(self) -> dict[str, Any]:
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
    """The part of a `Method` that answers users."""

    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]: ...
    def classify(self, texts: Sequence[str]) -> list[str | None]: ...
    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]: ...
    def shortened(self, texts: Sequence[str]) -> list[bool]: ...


class Answering(ABC):
    """A model that is ready to answer. Threads may share one: they take turns."""

    batch = 256
    """How many utterances of a stream are answered together."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._turn = threading.Lock()

    @property
    @abstractmethod
    def serving(self) -> Serving: ...

    def kept_rows(self) -> dict[str, Rows]:
        """The training rows that it still holds, by task."""
        return {}

    @property
    def target(self) -> Target:
        return self.manifest.target

    @property
    def tasks(self) -> dict[str, list[str]]:
        """Each task's intents; for a model of slots alone, its slot types."""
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
        """The answer to one utterance, or a list of answers to several.

        Without `task`, the model finds it. `threshold` replaces the calibrated ones. `top_k` adds a
        ranking of that many intents.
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
        """As `predict`, in constant memory."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, not {threshold}.")
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k must be 1 or more, not {top_k}.")
        if top_k and self.target == "slots":
            raise InputError("top_k ranks intents, and this model has only slots.")
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise InputError('Give the utterances alone, such as rows["text"].')
        known, remaining = None if task is None else self.manifest.require_task(task), iter(texts)
        while batch := list(islice(remaining, self.batch)):
            yield from self._answer(batch, known, threshold, top_k)

    def _answer(
        self, texts: Sequence[str], task: str | None, threshold: float | None, top_k: int | None
    ) -> Iterator[Answer]:
        for text in texts:
            if not isinstance(text, str):
                raise InputError(f"An utterance must be a string, not {text!r:.60}.")
            if _SURROGATE.search(text):
                raise InputError(f"An utterance holds half of a character: {text!r:.60}.")
        with self._turn:
            predictions, rankings = self._predict(texts, task, top_k)
            shortened = self.serving.shortened(texts)
        for text, found, ranking, cut in zip(texts, predictions, rankings, shortened, strict=True):
            learned, given = self.manifest.tasks[found.task], text.strip() and found.confidence
            confidence = round(adjusted(given or 0.0, found.intent, learned.exponents), DIGITS)
            least = learned.threshold if threshold is None else threshold
            in_scope = bool(text.strip()) and confidence >= least
            ranked = _headed_by(found, ranking) if top_k else None
            yield Answer(text, *found[:3], confidence, in_scope, cut, ranked)

    def _predict(
        self, texts: Sequence[str], task: str | None, top_k: int | None
    ) -> tuple[list[Prediction], list[list[Ranked]]]:
        merged = task is None and self.manifest.protocol != "task"
        found = self._classify(texts) if merged else self.serving.serve(texts, task)
        return found, self.serving.rank(texts, task, top_k) if top_k else [[] for _ in texts]

    def _classify(self, texts: Sequence[str]) -> list[Prediction]:
        """As its stream was scored. Of the tasks that have the intent, the surest answers."""
        intents = self.serving.classify(texts)
        options: list[list[Prediction]] = [[] for _ in texts]
        for task, learned in self.manifest.tasks.items():
            places = [place for place, intent in enumerate(intents) if intent in learned.labels]
            served = self.serving.serve([texts[place] for place in places], task)
            for place, found in zip(places, served, strict=True):
                options[place].append(found._replace(intent=intents[place]))
        return [max(each, key=lambda found: (found.confidence, found.task)) for each in options]


def adjusted(confidence: float, intent: str | None, exponents: dict[str, float]) -> float:
    """The confidence in a small intent is raised: see `calibration`."""
    return float(confidence ** exponents.get(intent or "", 1))


def _headed_by(answer: Prediction, ranking: list[Ranked]) -> tuple[Ranked, ...]:
    """The answer comes first and has the top score, also after a tie or a greedy generation."""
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
    """Each row's highest scores, where `columns` gives each one's task and intent."""
    best = (-scores).argsort(1, stable=True)[:, :count]
    return [
        [Ranked(columns[n][0], columns[n][1], float(row[n])) for n in chosen]
        for row, chosen in zip(scores, best.tolist(), strict=True)
    ]
