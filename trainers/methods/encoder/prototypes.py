"""Classifying by the nearest class mean, and training for it in episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from trainers.data.task import Rows, by_intent
from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.base import EncoderMethod, EncoderSettings
from trainers.models.encoder import Encoder
from trainers.models.packing import Tokens, to_device
from trainers.store.state import State, rows_from_json
from trainers.training import sample, size


class EpisodeSettings(EncoderSettings):
    learning_rate: float = Field(2e-5, gt=0, le=1)
    """The peak rate of AdamW."""
    episodes: int = Field(40, ge=1)
    """Training steps for each task."""
    ways: int = Field(16, ge=2)
    """Intents in an episode: N."""
    episode_shots: int = Field(5, ge=2)
    """Rows of each intent in an episode: K."""
    temperature: float = Field(0.1, gt=0)
    """The temperature tau, which divides the cosine similarities."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout in the backbone while training."""


class Episode(NamedTuple):
    tokens: list[Tokens]
    members: Tensor
    """[rows, intents], one-hot."""
    indices: Tensor
    """The position of each of its rows in the rows that it was drawn from."""


class Episodes:
    """Draws episodes of N intents with K rows each from the given rows."""

    def __init__(self, rows: Rows, encoder: Encoder, rng: np.random.Generator) -> None:
        self.tokens = encoder.tokens([row.text for row in rows])
        labels = intent_numbers(rows)
        self.classes = [np.flatnonzero(labels == n).tolist() for n in range(labels.max() + 1)]
        self.device, self.rng = encoder.device, rng

    def candidates(self, ways: int) -> list[list[int]]:
        """The intents that the next episode is drawn from, each as the indices of its rows."""
        return self.classes

    def draw(self, ways: int, shots: int) -> Episode:
        intents = sample(self.candidates(ways), ways, self.rng)
        groups = [sample(rows, shots, self.rng) for rows in intents]
        indices = [index for group in groups for index in group]
        members = np.eye(len(groups), dtype=np.float32).repeat(list(map(len, groups)), axis=0)
        return Episode(
            [self.tokens[index] for index in indices],
            to_device(members, self.device),
            to_device(indices, self.device),
        )


def similarity_loss(features: Tensor, members: Tensor, temperature: float) -> Tensor:
    """PLE's eq. 3 and 5, as a mean: each row is classified with itself left out of its prototype.

    The only row of an intent has no prototype to be near, so it serves only as a negative.
    """
    sums = members.T @ features
    unit = normalize(features)
    own = (unit * normalize(members @ sums - features)).sum(1, keepdim=True)
    cosines = torch.where(members.bool(), own, unit @ normalize(sums).T)
    counted = members @ members.sum(0) > 1
    losses = cross_entropy(cosines / temperature, members, reduction="none")
    return (losses * counted).sum() / counted.sum().clamp(min=1)


def intent_numbers(rows: Rows) -> np.ndarray:
    """Each row's intent, as its rank in alphabetical order."""
    numbers = {intent: number for number, intent in enumerate(by_intent(rows))}
    return np.array([numbers[row.intent or ""] for row in rows])


def class_means(features: Tensor, rows: Rows) -> Tensor:
    """[intents, width]: the mean feature of each intent, in alphabetical order."""
    members = one_hot(torch.as_tensor(intent_numbers(rows))).to(features)
    return members.T @ features / members.sum(0)[:, None]


def nearest_and_farthest(features: Tensor, rows: Rows) -> Rows:
    """For each intent, the most typical row and the hardest one (PLE, section 3.5)."""
    labels = intent_numbers(rows)
    closeness = torch.cosine_similarity(features, class_means(features, rows)[labels]).tolist()
    chosen: list[int] = []
    for label in range(labels.max() + 1):
        ranked = sorted(np.flatnonzero(labels == label).tolist(), key=lambda row: -closeness[row])
        chosen += dict.fromkeys([ranked[0], ranked[-1]])
    return tuple(rows[index] for index in chosen)


class PrototypeMethod(EncoderMethod):
    """Predicts the intent whose mean feature is nearest by cosine (PLE, eq. 7)."""

    row_keys = ("support", "memory")

    def __init__(self, settings: EncoderSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.prototypes: dict[str, Tensor] = {}
        self.support: dict[str, Rows] = {}
        """Rows kept to compute an old task's prototypes again after the encoder has changed."""
        self.memory: dict[str, Rows] = {}
        """Rows kept for replay."""

    def set_prototypes(self, task: str, rows: Rows) -> None:
        self.prototypes[task] = class_means(self.encode([row.text for row in rows], task), rows)

    def refresh_prototypes(self) -> None:
        for task, rows in self.support.items():
            self.set_prototypes(task, rows)

    def means(self, task: str) -> Tensor:
        """A task's prototypes. Where tasks share an intent, it has the mean of all its rows."""
        if self.context.protocol == "task" or self.features_by_task:
            return self.prototypes[task]
        tasks = sorted(self.prototypes)
        means, numbers = torch.cat([self.prototypes[t] for t in tasks]), self.label_numbers(tasks)
        sizes = means.new_tensor([count for each in tasks for count in self.sizes[each]])
        weights = (self.label_numbers([task])[:, None] == numbers) * sizes
        return normalize(weights, p=1) @ means

    def scores(self, texts: Sequence[str], task: str) -> Tensor:
        return normalize(self.embed(texts, task)) @ normalize(self.means(task)).T

    def kept_rows(self) -> dict[str, Rows]:
        return self.memory | self.support

    def state(self) -> State:
        state = super().state()
        state.data |= {"support": self.support, "memory": self.memory}
        state.tensors |= {f"prototypes/{task}": means for task, means in self.prototypes.items()}
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        for kept, name in (self.support, "support"), (self.memory, "memory"):
            kept |= {task: rows_from_json(rows) for task, rows in state.data[name].items()}
        for task in self.intents:
            self.prototypes[task] = state.tensors[f"prototypes/{task}"].to(self.context.device)

    def footprint(self) -> Footprint:
        trained, stored, _ = super().footprint()
        examples = sum(map(len, self.kept_rows().values()))
        return Footprint(trained, stored + size(self.prototypes.values()), examples)
