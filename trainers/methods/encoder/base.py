"""The base class of the encoder methods, which predict from a score for each intent."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from trainers.answering.answers import Ranked, best_columns
from trainers.answering.text import spell_emoji
from trainers.data.task import by_intent
from trainers.errors import DivergedError
from trainers.methods.base import Context, MethodSettings, Prediction, Predictor, TorchMethod
from trainers.methods.lesson import Lesson
from trainers.methods.registry import is_capturable
from trainers.models.backbone import Backbone
from trainers.models.encoder import Encoder, check_encoder
from trainers.models.hub import MULTILINGUAL
from trainers.store.state import State


class EncoderSettings(MethodSettings):
    max_tokens: int = Field(128, ge=8, le=512)
    """Utterances are truncated to this many tokens."""


class EncoderMethod(TorchMethod):
    """Classifies intents from an encoder's features.

    A subclass implements `fit` and `scores`, and puts the modules that it trains into `parts`.
    """

    name = "encoder"
    family = "encoder"
    Settings: ClassVar[type[EncoderSettings]] = EncoderSettings
    multilingual_backbone = MULTILINGUAL
    features_by_task = False
    """Whether `encode` depends on the task."""

    def __init__(self, settings: EncoderSettings, context: Context) -> None:
        super().__init__(settings, context)
        dropout = getattr(settings, "dropout", 0.0)
        self.encoder = Encoder(
            context.backbone,
            context.device,
            settings.max_tokens,
            dropout,
            context.cache,
            context.dtype,
        )
        self.encoder.cuda_graphs = is_capturable(self)
        self.parts["encoder"] = self.encoder
        self.intents: dict[str, list[str]] = {}
        """Each learned task's intents, in the order of the columns of `scores`."""
        self.sizes: dict[str, list[int]] = {}
        """For each task, the number of training rows of each of its intents."""
        self.feature_keys: dict[str, str] = {}
        """The cache key of each task whose features are final, so that streams can share them."""
        self._last_embedding: tuple[object, Tensor] | None = None
        """The arguments and result of the last call to `embed`."""

    @classmethod
    def check(cls, settings: EncoderSettings, backbone: Backbone) -> None:
        check_encoder(backbone)

    @abstractmethod
    def fit(self, lesson: Lesson) -> None:
        """Learn a task, whose intents are already in `intents`."""

    @abstractmethod
    def scores(self, texts: Sequence[str], task: str) -> Tensor:
        """Score each intent of a task, as [texts, intents].

        Higher is likelier. Scores are at most 1, and comparable between tasks.
        """

    def label_scores(self, texts: Sequence[str]) -> Tensor:
        """Score every intent with no task given, as [texts, labels].

        An intent that occurs in several tasks gets its best score.
        """
        return self.by_label([self.scores(texts, task) for task in sorted(self.intents)])

    @property
    def labels(self) -> list[str]:
        """The sorted, distinct names of the intents of all tasks."""
        return sorted({name for names in self.intents.values() for name in names})

    def label_numbers(self, tasks: Iterable[str]) -> Tensor:
        """The index in `labels` of each intent of the given tasks."""
        numbers = {name: number for number, name in enumerate(self.labels)}
        found = [numbers[name] for task in tasks for name in self.intents[task]]
        return torch.tensor(found, device=self.context.device)

    def by_label(self, parts: Sequence[Tensor], reduce: str = "amax") -> Tensor:
        """Merge per-task columns into [rows, labels], reducing the columns of a shared intent.

        `parts` holds the columns of every task, with the tasks in alphabetical order.
        """
        columns = torch.cat(list(parts), 1)
        numbers = self.label_numbers(sorted(self.intents)).expand_as(columns)
        merged = columns.new_zeros(len(columns), len(self.labels))
        return merged.scatter_reduce_(1, numbers, columns, reduce, include_self=False)

    def encode(self, texts: Sequence[str], task: str) -> Tensor:
        """Compute the texts' features. Override this, but call `embed`, which caches the result."""
        return self.encoder.embed(texts)

    def embed(self, texts: Sequence[str], task: str) -> Tensor:
        key = (tuple(texts), task if self.features_by_task else None)
        if self._last_embedding is None or self._last_embedding[0] != key:
            self._last_embedding = key, self._shared_features(texts, task)
        return self._last_embedding[1]

    def _shared_features(self, texts: Sequence[str], task: str) -> Tensor:
        if task not in self.feature_keys:
            return self.encode(texts, task)
        key, cache = (self.feature_keys[task], list(texts)), self.context.cache
        saved = cache.get("features", key, lambda: {"features": self.encode(texts, task)}, True)
        return saved["features"].to(self.context.device)

    def learn(self, lesson: Lesson) -> None:
        groups = by_intent(lesson.train)
        self.intents[lesson.name] = list(groups)
        self.sizes[lesson.name] = list(map(len, groups.values()))
        if truncated := sum(self.shortened([row.text for row in lesson.train])):
            lesson.notes["shortened_utterances"] = truncated
        self._last_embedding = None
        self.fit(lesson)
        self._last_embedding = None

    @torch.no_grad()
    def predict(self, texts: Sequence[str], task: str) -> list[Prediction]:
        if not texts:
            return []
        best, columns = _best(self.scores(texts, task), task)
        return [
            Prediction(task, self.intents[task][column], confidence=confidence)
            for column, confidence in zip(columns, best.clamp(0, 1).tolist(), strict=True)
        ]

    @torch.no_grad()
    def classify(self, texts: Sequence[str]) -> list[str | None]:
        if not texts:
            return []
        labels, (_, columns) = self.labels, _best(self.label_scores(texts), "its intents")
        return [labels[column] for column in columns]

    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]:
        """Predict the best-scoring intent of `task`, or of any task if it is None."""
        candidates = [self.predict(texts, name) for name in ([task] if task else self.intents)]
        return [
            max(options, key=lambda option: (option.confidence, option.task))
            for options in zip(*candidates, strict=True)
        ]

    @torch.no_grad()
    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]:
        tasks = [task] if task else sorted(self.intents)
        columns = [(name, intent) for name in tasks for intent in self.intents[name]]
        if task or self.context.protocol == "task":
            scores = torch.cat([self.scores(texts, name) for name in tasks], 1)
        else:
            owners = {intent: (name, intent) for name, intent in reversed(columns)}
            scores, columns = self.label_scores(texts).softmax(1), [owners[n] for n in self.labels]
        return best_columns(scores.cpu().numpy(), columns, count)

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        return self.encoder.shortened(texts)

    def enable_emoji_spelling(self, texts: Sequence[str]) -> bool:
        if self.encoder.spells_emoji:
            return False
        self.encoder.spells_emoji = any(spell_emoji(text) != text for text in texts)
        return self.encoder.spells_emoji

    def variants(self) -> dict[str, Predictor]:
        return {"task_free": lambda texts, task: self.serve(texts, None)}

    def state(self) -> State:
        state = super().state()
        state.data |= {"intents": self.intents, "spells_emoji": self.encoder.spells_emoji}
        state.data["sizes"] = self.sizes
        return state

    def restore(self, state: State) -> None:
        self.intents = state.data["intents"]
        self.sizes = state.data.get("sizes", {})  # format 1 lacks this key and the next
        self.encoder.spells_emoji = state.data.get("spells_emoji", False)
        super().restore(state)


def _best(scores: Tensor, subject: str) -> tuple[Tensor, list[int]]:
    """Return each row's highest score and its column. `subject` is for the error message."""
    best, columns = scores.max(1)
    if best.isnan().any():
        raise DivergedError(f"Training diverged: the scores of {subject} are not finite.")
    return best, columns.tolist()
