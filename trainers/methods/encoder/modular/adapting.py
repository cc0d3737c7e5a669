"""Training one task's adapter, in episodes of intents that are easily confused."""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from trainers.data.task import Rows
from trainers.methods.encoder.base import EncoderSettings
from trainers.methods.encoder.noise import drop_tokens, swap_tokens
from trainers.methods.encoder.prototypes import (
    Episode,
    Episodes,
    class_means,
    intent_numbers,
    similarity_loss,
)
from trainers.methods.lesson import Lesson
from trainers.models.encoder import Encoder
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.training import optimise

MANY_INTENTS = 64


class AdapterSettings(EncoderSettings):
    """All that decides a task's adapter."""

    adapter_rank: int = Field(64, ge=1, le=2048)
    """The adapters' inner width."""
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """The peak rate of AdamW."""
    effort: float = Field(5.0, ge=0, le=1000)
    """A task gets this many episodes times the square root of its rows. 0 trains no adapter."""
    ways: int = Field(12, ge=2)
    """Intents in an episode."""
    episode_shots: int = Field(3, ge=2)
    """Rows of each intent in an episode."""
    neighbours: float = Field(0.5, ge=0, le=1)
    """The share of an episode's intents that are the nearest to one of them; the rest is random."""
    temperature: float = Field(0.1, gt=0)
    """What cosine similarities are divided by. A task with few intents gets up to twice this."""
    token_dropout: float = Field(0.1, ge=0, lt=1)
    """The share of an utterance's tokens that is left out while training."""
    token_noise: float = Field(0.1, ge=0, lt=1)
    """The share that is swapped for other tokens of the task, if it has few intents."""


def train_adapter(
    adapter: PrefixAdapter,
    encoder: Encoder,
    rows: Rows,
    frozen: Tensor,
    settings: AdapterSettings,
    lesson: Lesson,
    rng: np.random.Generator,
    rivals: Rows = (),
) -> None:
    """Train by PLE's eq. 3. `frozen` holds the features of the rows, and then of the `rivals`:
    other tasks' rows, from which these must be told apart too."""
    episodes = ConfusableEpisodes(rows, rivals, encoder, rng, frozen, settings.neighbours)
    steps = math.ceil(settings.effort * math.sqrt(len(rows)))
    strength = regularisation_strength(len(episodes.classes))
    temperature, noise = (1 + strength) * settings.temperature, strength * settings.token_noise
    others = [token for row in episodes.tokens for token in row[1:-1]]
    for _ in optimise(adapter.parameters(), steps, settings.learning_rate, lesson):
        episode = episodes.draw(settings.ways, settings.episode_shots)
        tokens = [drop_tokens(row, settings.token_dropout, rng) for row in episode.tokens]
        if noise and others:
            tokens = [swap_tokens(row, noise, others, rng) for row in tokens]
        loss = similarity_loss(encoder(tokens, adapter), episode.members, temperature)
        loss.backward()
        lesson.log(loss=loss)


def regularisation_strength(intents: int) -> float:
    """1 up to 16 intents, and 0 from 64. Few intents recur in every episode and overfit
    quickly, unless the loss is softer and the rows are noisier."""
    return min(1, max(0, math.sqrt(MANY_INTENTS / intents) - 1))


class ConfusableEpisodes(Episodes):
    """Among many intents, a random dozen are mostly told apart already, and teach nothing."""

    def __init__(
        self,
        rows: Rows,
        rivals: Rows,
        encoder: Encoder,
        rng: np.random.Generator,
        features: Tensor,
        share: float,
    ) -> None:
        super().__init__(rows + rivals, encoder, rng)
        means = normalize(class_means(features, rows + rivals))
        self.nearest = torch.argsort(means @ means.T, descending=True, stable=True).cpu().numpy()
        self.own = np.unique(intent_numbers(rows + rivals)[: len(rows)])
        self.every_class, self.share, self.centres = self.classes, share, 2 if rivals else 1

    def draw(self, ways: int, shots: int) -> Episode:
        """Around one of the task's intents. Rivals come only as neighbours, so then around two."""
        shuffled = self.rng.permutation(self.own)
        near = self.nearest[shuffled[: self.centres], : round(self.share * ways)].flat
        chosen = list(dict.fromkeys([*near, *shuffled]))[:ways]
        self.classes = [self.every_class[number] for number in chosen]
        return super().draw(ways, shots)
