"""L-PN, the lifelong prototypical network (PLE, section 4.3).

It uses the episodes and loss of PLE's eq. 3, with cosines where Snell et al. have squared
distances. L-PN and PLE thus differ only in what they train and how they protect old tasks.
"""

from typing import ClassVar

from torch import Tensor

from trainers.methods.base import Context
from trainers.methods.encoder.prototypes import (
    Episode,
    Episodes,
    EpisodeSettings,
    PrototypeMethod,
    similarity_loss,
)
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.training import optimise


@register
class LifelongPN(PrototypeMethod):
    """One backbone, fine-tuned in episodes on each task in turn."""

    name = "l-pn"
    source = "Snell et al. 2017"
    stores = "one tuned backbone; every shot"
    Settings: ClassVar[type[EpisodeSettings]] = EpisodeSettings

    def __init__(self, settings: EpisodeSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.encoder.requires_grad_()

    def fit(self, lesson: Lesson) -> None:
        self.support[lesson.name] = lesson.train
        self.train(lesson)
        self.refresh_prototypes()

    def train(self, lesson: Lesson) -> None:
        self.train_on([self.new_episodes(lesson)] * self.settings.episodes, lesson)

    def train_on(self, sources: list[Episodes], lesson: Lesson) -> None:
        """Take one step for each entry of `sources`, on an episode drawn from it."""
        settings = self.settings
        for step in optimise(
            self.encoder.parameters(), len(sources), settings.learning_rate, lesson
        ):
            loss = self.loss(sources[step].draw(settings.ways, settings.episode_shots))
            loss.backward()
            lesson.log(loss=loss)

    def new_episodes(self, lesson: Lesson) -> Episodes:
        return Episodes(lesson.train, self.encoder, self.rng(lesson.name, "episodes"))

    def loss(self, episode: Episode) -> Tensor:
        features = self.encoder(episode.tokens)
        return similarity_loss(features, episode.members, self.settings.temperature)
