"""PN-AGEM: averaged gradient episodic memory on a prototypical network (PLE, section 4.3)."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from trainers.data.task import by_intent
from trainers.methods.encoder.l_pn import LifelongPN
from trainers.methods.encoder.prototypes import Episodes, EpisodeSettings
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.training import optimise, sample, trainable


class AGEMSettings(EpisodeSettings):
    memory_shots: int = Field(2, ge=2)
    """The number of random rows of each intent in the memory. PLE's memory has 2."""
    replay_ways: int = Field(16, ge=2)
    """The number of intents of an old task that a step's reference gradient uses."""
    replay_tasks: int = Field(2, ge=1)
    """The number of old tasks that a step's reference gradient uses."""


@register
class AGEM(LifelongPN):
    """L-PN whose gradient is projected whenever it would raise the loss on a memory."""

    name = "pn-agem"
    source = "Chaudhry et al. 2019"
    stores = "one tuned backbone; every shot, two of each intent as the memory"
    Settings = AGEMSettings
    settings: AGEMSettings

    def train(self, lesson: Lesson) -> None:
        settings, rng = self.settings, self.rng(lesson.name, "memory")
        new, parameters = self.new_episodes(lesson), trainable(self.encoder)
        groups = by_intent(lesson.train).values()
        kept = tuple(row for group in groups for row in sample(group, settings.memory_shots, rng))
        old = [Episodes(self.memory[task], self.encoder, rng) for task in sorted(self.memory)]
        for _ in optimise(parameters, settings.episodes, settings.learning_rate, lesson):
            loss = self.loss(new.draw(settings.ways, settings.episode_shots))
            gradient: Sequence[Tensor] = torch.autograd.grad(loss, parameters)
            lesson.log(loss=loss)
            if old:
                drawn = sample(old, settings.replay_tasks, rng)
                episodes = [t.draw(settings.replay_ways, settings.memory_shots) for t in drawn]
                memory_loss = torch.stack([self.loss(episode) for episode in episodes]).mean()
                gradient = project(gradient, torch.autograd.grad(memory_loss, parameters))
                lesson.log(memory_loss=memory_loss)
            for parameter, part in zip(parameters, gradient, strict=True):
                parameter.grad = part.contiguous()
        self.memory[lesson.name] = kept


def project(gradient: Sequence[Tensor], reference: Sequence[Tensor]) -> list[Tensor]:
    """A-GEM's projection: if g.r < 0 for the reference r, replace g with g - (g.r / r.r) r."""
    conflict = _dot(gradient, reference).clamp(max=0) / _dot(reference, reference).clamp(min=1e-30)
    return [g.addcmul(r, -conflict) for g, r in zip(gradient, reference, strict=True)]


def _dot(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    pairs = zip(first, second, strict=True)
    return torch.stack([a.flatten() @ b.flatten() for a, b in pairs]).sum()
