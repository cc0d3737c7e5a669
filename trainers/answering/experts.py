"""Inference for `modular`: a router finds the task, and its expert predicts intent and slots."""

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


class FeatureExtractor(Protocol):
    """The encoder with its adapters, in torch or in ONNX. All features have unit length."""

    def frozen(self, texts: Sequence[str]) -> np.ndarray:
        """Return the features of the encoder without any adapter."""

    def merged(self, texts: Sequence[str]) -> np.ndarray:
        """Return the features through the mean of all tasks' adapters."""

    def adapted(
        self, task: str, texts: Sequence[str], words: Words
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the texts' features and the words' hidden states, through the task's adapters.

        Texts use the intent adapter and words use the slot adapter. Either may be empty.
        """

    def words(self, rows: Sequence[Sequence[str]]) -> Words:
        """Tokenize utterances that are already split into words."""

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        """Return whether each text is truncated."""


class Expert(NamedTuple):
    """The heads and the tagger of one task."""

    intents: list[str]
    """The intents in the order of the heads' columns. A model of slots alone has one unnamed one.
    """
    frozen: KernelHead
    """The head on frozen features. It gives the confidence, and the router uses its anchors."""
    adapted: KernelHead | None = None
    """The head on adapted features, which chooses the intent."""
    tagger: Tagger | None = None


@dataclass
class Experts:
    """The experts of all tasks, and the router that chooses between them."""

    read: FeatureExtractor
    target: Target
    sharpness: float
    ridge: float
    tasks: dict[str, Expert] = field(default_factory=dict)
    router: KernelHead | LocalKernelHead | None = None
    """A head over the intents of all tasks, on frozen features.

    If none was fitted, a `LocalKernelHead` is made on first use.
    """
    merged: KernelHead | None = None
    """Under the `class` and `domain` protocols, the head over all labels."""

    @property
    def columns(self) -> list[tuple[str, str]]:
        """The router's (task, intent) columns, sorted so that the task order does not matter."""
        return [(task, name) for task in sorted(self.tasks) for name in self.tasks[task].intents]

    def anchors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the anchors of all frozen heads, and the router's column for each anchor."""
        experts = [self.tasks[task] for task in sorted(self.tasks)]
        offsets = np.cumsum([0, *(len(expert.intents) for expert in experts)])
        labels = [
            each.frozen.labels + offset for each, offset in zip(experts, offsets, strict=False)
        ]
        return np.concatenate([each.frozen.anchors for each in experts]), np.concatenate(labels)

    # Answering

    def predict(self, texts: Sequence[str], task: str) -> list[Prediction]:
        """Predict the intents and slots of texts whose task is known, without a confidence."""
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
        """Predict with a confidence. Without `task`, the router finds it.

        It takes two passes through the encoder, however many tasks there are. The confidence comes
        from the frozen head: an adapter pulls any text towards some intent, and it was trained on
        every row, so no unseen rows would be left to calibrate it.
        """
        if not texts:
            return []
        features, found = self.read.frozen(texts), {}
        for name, indices in self._route(features, task):
            predictions = self.predict([texts[index] for index in indices], name)
            confidences = self.tasks[name].frozen.confidence(features[indices]).tolist()
            for index, prediction, confidence in zip(
                indices, predictions, confidences, strict=True
            ):
                found[index] = prediction._replace(confidence=confidence)
        return [found[index] for index in range(len(texts))]

    def scores(self, texts: Sequence[str], task: str) -> np.ndarray:
        """Return the adapted head's scores, with shape [texts, intents of the task]."""
        head = self.tasks[task].adapted
        assert head
        return head(self.read.adapted(task, texts, Words([], []))[0])

    def classify(self, texts: Sequence[str]) -> list[str | None]:
        """Predict an intent from among those of all tasks."""
        if not (self.merged and texts):
            return [found.intent for found in self.serve(texts, None)]
        return [ranking[0].intent for ranking in self.rank(texts, None, 1)]

    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]:
        """Return the `count` best intents for each text.

        Without a task, the router's scores rank the intents of all tasks. The scores of the winning
        task's intents are then reassigned in the order that its own head gives them.
        """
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
        for name, indices in self._group_by_best_task(scores):
            block = np.ix_(indices, [n for n, (owner, _) in enumerate(columns) if owner == name])
            ranks = self.scores([texts[index] for index in indices], name).argsort(1).argsort(1)
            scores[block] = np.take_along_axis(np.sort(scores[block]), ranks, 1)
        return best_columns(scores, columns, count)

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        return self.read.shortened(texts)

    def _route(self, features: np.ndarray, task: str | None) -> Iterator[tuple[str, list[int]]]:
        """Yield each task that texts are routed to, with the indices of those texts."""
        if task or len(self.tasks) == 1:
            return iter([(task or next(iter(self.tasks)), list(range(len(features))))])
        return self._group_by_best_task(self._router_scores(features))

    def _group_by_best_task(self, scores: np.ndarray) -> Iterator[tuple[str, list[int]]]:
        """Group the rows of the router's scores by the task that has their highest score."""
        names = sorted(self.tasks)
        ends = np.cumsum([len(self.tasks[name].intents) for name in names])
        indices = defaultdict(list)
        for index, owner in enumerate(ends.searchsorted(scores.argmax(1), "right")):
            indices[names[owner]].append(index)
        return iter(indices.items())

    def _router_scores(self, features: np.ndarray) -> np.ndarray:
        self.router = self.router or LocalKernelHead(*self.anchors(), self.sharpness, self.ridge)
        return self.router(features)

    # Saving

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of all heads and taggers, by the names under which they are saved."""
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
        """Rebuild the heads and taggers from what `arrays` and `slot_types` returned."""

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
