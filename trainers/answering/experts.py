"""How `modular` answers: a router finds the task, whose expert gives the intent and the slots."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from trainers.answering.answers import Prediction, Ranked, best_columns
from trainers.answering.heads import KernelHead, LocalKernelHead
from trainers.answering.spans import Tagger, Words, word_spans
from trainers.data.task import Slot, Target
from trainers.hashing import digest

Arrays = Mapping[str, np.ndarray]
HEAD_PARTS = ("anchors", "labels", "weights")
TAGGER_PARTS = ("weights", "bias", "transitions")


class Reading(Protocol):
    """The encoder with its adapters. Features have unit length."""

    def frozen(self, texts: Sequence[str]) -> np.ndarray: ...

    def merged(self, texts: Sequence[str]) -> np.ndarray:
        """Features through the mean of all tasks' adapters."""

    def adapted(
        self, task: str, texts: Sequence[str], words: Words
    ) -> tuple[np.ndarray, np.ndarray]:
        """The texts' features through the task's adapter for intents, and the words' states
        through that for slots. Either may be given no rows."""

    def words(self, rows: Sequence[Sequence[str]]) -> Words: ...

    def shortened(self, texts: Sequence[str]) -> list[bool]: ...


class Expert(NamedTuple):
    """What answers for one task."""

    intents: list[str]
    """In the order of the heads' columns. For slots alone, there is one, with no name."""
    frozen: KernelHead
    """Gives the confidence, and its anchors to the router."""
    adapted: KernelHead | None = None
    """Chooses the intent."""
    tagger: Tagger | None = None


@dataclass
class Experts:
    read: Reading
    target: Target
    sharpness: float
    ridge: float
    tasks: dict[str, Expert] = field(default_factory=dict)
    router: KernelHead | LocalKernelHead | None = None
    """One head over the intents of all tasks, on frozen features. Unless one was fitted, it is
    solved around each utterance."""
    merged: KernelHead | None = None
    """Under `class` and `domain`: one head over all labels."""

    @property
    def columns(self) -> list[tuple[str, str]]:
        """The router's. Sorted, so that the order of learning does not matter."""
        return [(task, name) for task in sorted(self.tasks) for name in self.tasks[task].intents]

    def anchors(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of all frozen heads, and the router's column for each."""
        experts = [self.tasks[task] for task in sorted(self.tasks)]
        firsts = np.cumsum([0, *(len(expert.intents) for expert in experts)])
        labels = [each.frozen.labels + first for each, first in zip(experts, firsts, strict=False)]
        return np.concatenate([each.frozen.anchors for each in experts]), np.concatenate(labels)

    # Answering

    def predict(self, texts: Sequence[str], task: str) -> list[Prediction]:
        if not texts:
            return []
        expert, count = self.tasks[task], len(texts)
        rows = [[t[a:b] for a, b in word_spans(t)] for t in texts] if expert.tagger else []
        words = self.read.words(rows)
        features, states = self.read.adapted(task, texts if expert.adapted else [], words)
        intents: Sequence[str | None] = [None] * count
        if expert.adapted:
            intents = [expert.intents[column] for column in expert.adapted(features).argmax(1)]
        slots: Sequence[tuple[Slot, ...] | None] = [None if self.target == "intent" else ()] * count
        if expert.tagger:
            slots = expert.tagger(texts, words, states)
        return [Prediction(task, *pair) for pair in zip(intents, slots, strict=True)]

    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]:
        """Two passes through the encoder, however many tasks there are.

        The confidence is the frozen head's. An adapter pulls any text towards some
        intent, and has seen every training row, so that none could calibrate it.
        """
        if not texts:
            return []
        features, found = self.read.frozen(texts), {}
        for name, places in self._routed(features, task):
            guesses = self.predict([texts[place] for place in places], name)
            sure = self.tasks[name].frozen.confidence(features[places]).tolist()
            for place, guess, confidence in zip(places, guesses, sure, strict=True):
                found[place] = guess._replace(confidence=confidence)
        return [found[place] for place in range(len(texts))]

    def scores(self, texts: Sequence[str], task: str) -> np.ndarray:
        head = self.tasks[task].adapted
        assert head
        return head(self.read.adapted(task, texts, Words([], []))[0])

    def classify(self, texts: Sequence[str]) -> list[str | None]:
        if not (self.merged and texts):
            return [found.intent for found in self.serve(texts, None)]
        return [ranking[0].intent for ranking in self.rank(texts, None, 1)]

    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]:
        """Without a task, by the router. The routed task's own head reorders that task's places."""
        if task is None and self.merged:
            owners = {name: (owner, name) for owner, name in reversed(self.columns)}
            labels = [owners[name] for name in sorted(owners)]
            return best_columns(self.merged(self.read.merged(texts)), labels, count)
        if task or len(self.tasks) == 1:
            task = task or next(iter(self.tasks))
            own = [(task, name) for name in self.tasks[task].intents]
            return best_columns(self.scores(texts, task), own, count)
        features, columns = self.read.frozen(texts), self.columns
        scores = self._router_scores(features)
        for name, places in self._winners(scores):
            block = np.ix_(places, [n for n, (owner, _) in enumerate(columns) if owner == name])
            ranks = self.scores([texts[place] for place in places], name).argsort(1).argsort(1)
            scores[block] = np.take_along_axis(np.sort(scores[block]), ranks, 1)
        return best_columns(scores, columns, count)

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        return self.read.shortened(texts)

    def _routed(self, features: np.ndarray, task: str | None) -> Iterator[tuple[str, list[int]]]:
        """Each task that some rows go to, and those rows."""
        if task or len(self.tasks) == 1:
            return iter([(task or next(iter(self.tasks)), list(range(len(features))))])
        return self._winners(self._router_scores(features))

    def _winners(self, scores: np.ndarray) -> Iterator[tuple[str, list[int]]]:
        """Each task that has the router's best score for some rows, and those rows."""
        names = sorted(self.tasks)
        ends = np.cumsum([len(self.tasks[name].intents) for name in names])
        places = defaultdict(list)
        for place, owner in enumerate(ends.searchsorted(scores.argmax(1), "right")):
            places[names[owner]].append(place)
        return iter(places.items())

    def _router_scores(self, features: np.ndarray) -> np.ndarray:
        self.router = self.router or LocalKernelHead(*self.anchors(), self.sharpness, self.ridge)
        return self.router(features)

    # Saving

    def arrays(self) -> dict[str, np.ndarray]:
        parts: dict[str, Any] = {"merged": self.merged}
        parts["router"] = self.router if isinstance(self.router, KernelHead) else None
        for task, expert in self.tasks.items():
            parts |= {f"{digest(task)}/{k}": getattr(expert, k) for k in Expert._fields[1:]}
        return {
            f"{name}/{key}": getattr(part, key)
            for name, part in parts.items()
            if part
            for key in (TAGGER_PARTS if isinstance(part, Tagger) else HEAD_PARTS)
        }

    def slot_types(self) -> dict[str, list[str]]:
        return {task: expert.tagger.types for task, expert in self.tasks.items() if expert.tagger}

    def restore(
        self, arrays: Arrays, intents: Mapping[str, list[str]], slot_types: Mapping[str, list[str]]
    ) -> None:
        def head(name: str) -> KernelHead | None:
            if f"{name}/weights" not in arrays:
                return None
            anchors, labels, weights = (arrays[f"{name}/{part}"] for part in HEAD_PARTS)
            return KernelHead(anchors, labels, weights, self.sharpness)

        for task, names in intents.items():
            key, tagger = digest(task), None
            if task in slot_types:
                tagger = Tagger(
                    slot_types[task], *(arrays[f"{key}/tagger/{p}"] for p in TAGGER_PARTS)
                )
            if (frozen := head(f"{key}/frozen")) is None:
                raise KeyError(f"the head of {task}")
            self.tasks[task] = Expert(names, frozen, head(f"{key}/adapted"), tagger)
        self.router, self.merged = head("router"), head("merged")
