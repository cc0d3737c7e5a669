"""Training one task's adapter, in episodes of intents that are easily confused."""

import math

import numpy as np
from pydantic import Field
from torch import Tensor

from trainers.data.task import Rows
from trainers.methods.encoder.augmented_episodes import AugmentedEpisodes
from trainers.methods.encoder.base import EncoderSettings
from trainers.methods.encoder.prototypes import similarity_loss
from trainers.methods.lesson import Lesson
from trainers.models.captured_encoder import training_encoder
from trainers.models.encoder import Encoder
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.training import optimise


class AdapterSettings(EncoderSettings):
    """The settings that a task's adapter depends on."""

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
    """The temperature of the loss. A task with few intents gets up to twice this."""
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
    """Train by PLE's eq. 3. `rivals` are other tasks' rows, from which these must be told apart
    too. `frozen` holds the backbone's features of the rows, and then those of the rivals."""
    episodes = AugmentedEpisodes(
        rows,
        encoder,
        rng,
        features=frozen,
        neighbours=settings.neighbours,
        rivals=rivals,
        token_dropout=settings.token_dropout,
        token_noise=settings.token_noise,
    )
    steps = math.ceil(settings.effort * math.sqrt(len(rows)))
    temperature = episodes.softening * settings.temperature
    encode = training_encoder(encoder, adapter)
    for _ in optimise(adapter.parameters(), steps, settings.learning_rate, lesson):
        episode = episodes.draw(settings.ways, settings.episode_shots)
        loss = similarity_loss(encode(episode.tokens), episode.members, temperature)
        loss.backward()
        lesson.log(loss=loss)
