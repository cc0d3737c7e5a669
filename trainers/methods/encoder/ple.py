"""PLE, the prefix-guided lightweight encoder (Li et al. 2022). Equation numbers are the paper's."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import normalize

from trainers.data.task import Rows, by_intent
from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.noise import drop_tokens
from trainers.methods.encoder.prototypes import (
    Episode,
    Episodes,
    EpisodeSettings,
    PrototypeMethod,
    nearest_and_farthest,
    similarity_loss,
)
from trainers.methods.lesson import MAIN_PHASE, Lesson
from trainers.methods.registry import register
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.training import optimise, sample, seeded, trainable

MEMORY_SHOTS = 2
USUAL_ROWS = 225
FIXED_WEIGHT = 0.9
"""Of the new task, in the ablation "w/o DWR" (section 4.9)."""


class LightSettings(EpisodeSettings):
    """All that decides a teacher."""

    learning_rate: float = Field(1e-4, gt=0, le=1)
    """The peak rate of AdamW."""
    prefix_length: int = Field(10, ge=0, le=512)
    """Prefix keys and values in each layer: l. 0 is the ablation "w/o prefix"."""
    adapter_rank: int = Field(64, ge=0, le=2048)
    """The adapters' inner width: r."""

    @model_validator(mode="after")
    def _something_to_train(self) -> Self:
        if not (self.prefix_length or self.adapter_rank):
            raise ValueError("prefix_length and adapter_rank cannot both be 0.")
        return self


class PLESettings(LightSettings):
    student_episodes: int = Field(40, ge=1)
    """Steps of the continual model on each task; `episodes` are the teacher's."""
    scale_episodes: bool = False
    """Scale those steps by the square root of the task's rows over 225."""
    student_rate_factor: float = Field(1.0, gt=0)
    """The continual model's rate, over the teacher's."""
    token_dropout: float = Field(0.0, ge=0, lt=1)
    """The share of an utterance's tokens that the continual model trains without."""
    replay_by: Literal["task", "intent"] = "task"
    """Replay each old task equally often, or each old intent."""
    memory_distillation: float = Field(0.0, ge=0)
    """The weight, beside eq. 5, of keeping the memory's features as they were before the task."""
    replay_ways: int = Field(16, ge=2)
    """Intents of an old task in each step's replay."""
    replay_temperature: float | None = Field(None, gt=0)
    """Tau in eq. 5, if it is to differ from the teacher's."""
    teacher: bool = True
    """TKT. False is "w/o TKT": the continual model learns from eq. 3 itself."""
    memory: Literal["extremes", "random", "none"] = "extremes"
    """PSR keeps each intent's nearest and farthest row. "w/o PSR": random; "w/o memory": none."""
    weighting: Literal["normalised", "raw", "fixed"] = "normalised"
    """DWR's Pareto weights, from gradients over loss times norm, or raw ones. "w/o DWR": fixed."""
    prototypes: Literal["shots", "memory"] = "shots"
    """Get an old task's prototypes from all its shots (section 3.7), or from the memory alone."""

    @model_validator(mode="after")
    def _memory_for_prototypes(self) -> Self:
        if self.prototypes == "memory" and self.memory == "none":
            raise ValueError("prototypes=memory needs a memory.")
        return self


@register
class PLE(PrototypeMethod):
    """One prefix and adapter for all tasks, taught by a teacher for each and by replay."""

    name = "ple"
    source = "Li et al. 2022 (PLE)"
    stores = "one prefix and adapter; every shot, or two for each intent"
    Settings = PLESettings
    settings: PLESettings

    def __init__(self, settings: PLESettings, context: Context) -> None:
        super().__init__(settings, context)
        self.student = self.encoder.new_modules(settings.prefix_length, settings.adapter_rank)
        self.parts["student"] = self.student

    def encode(self, texts: Sequence[str], task: str) -> Tensor:
        return self.encoder.embed(texts, self.student)

    def fit(self, lesson: Lesson) -> None:
        self.train_student(lesson, self.teacher_features(lesson) if self.settings.teacher else None)
        if self.settings.memory != "none":
            self.memory[lesson.name] = self.select_memory(lesson)
        from_shots = self.settings.prototypes == "shots"
        self.support[lesson.name] = lesson.train if from_shots else self.memory[lesson.name]
        self.refresh_prototypes()

    def teacher_features(self, lesson: Lesson) -> Tensor:
        """Section 3.4. A teacher starts afresh, so all task orders can share it."""

        def compute() -> dict[str, Tensor]:
            teacher = train_alone(self, lesson, "teacher")
            return {"features": self.encoder.embed([row.text for row in lesson.train], teacher)}

        settings = self.settings.values_of(LightSettings)
        key = (settings, self.context.seed, lesson.name, lesson.train)
        saved = self.context.cache.get("teacher", key, compute, trained=True)
        return saved["features"].to(self.context.device)

    def train_student(self, lesson: Lesson, teacher: Tensor | None) -> None:
        settings, rng = self.settings, self.rng(lesson.name, "student")
        new, replay_loss = Episodes(lesson.train, self.encoder, rng), self.replayer(rng)
        scale = math.sqrt(len(lesson.train) / USUAL_ROWS) if settings.scale_episodes else 1
        steps = math.ceil(scale * settings.student_episodes)
        parameters = trainable(self.student)
        rate = settings.student_rate_factor * settings.learning_rate
        for _ in optimise(parameters, steps, rate, lesson):
            episode = new.draw(settings.ways, settings.episode_shots)
            features = self.student_features(episode, rng)
            if teacher is None:
                learning = similarity_loss(features, episode.members, settings.temperature)
            else:
                learning = distillation_loss(features, teacher[episode.indices])
            lesson.log(new_task_loss=learning)
            if not self.memory:
                learning.backward()
                continue
            replay = replay_loss()
            weight = balance(learning, replay, parameters, settings.weighting)  # eq. 6
            lesson.log(memory_loss=replay, new_task_weight=weight, memory_weight=1 - weight)

    def replayer(self, rng: np.random.Generator) -> Callable[[], Tensor]:
        """A function that draws an episode from one old task's memory, and gives its loss."""
        settings, memory = self.settings, sorted(self.memory.items())
        old = [Episodes(rows, self.encoder, rng) for _, rows in memory]
        by_intents = settings.replay_by == "intent"
        turns = [n for n, task in enumerate(old) for _ in (task.classes if by_intents else [0])]
        held = memory if settings.memory_distillation else []
        before = [self.encode([row.text for row in rows], task) for task, rows in held]

        def loss() -> Tensor:
            task = turns[rng.integers(len(turns))]
            episode = old[task].draw(settings.replay_ways, MEMORY_SHOTS)
            features = self.student_features(episode, rng)
            temperature = settings.replay_temperature or settings.temperature
            similarity = similarity_loss(features, episode.members, temperature)  # eq. 5
            drift = distillation_loss(features, before[task][episode.indices]) if before else 0
            return similarity + settings.memory_distillation * drift

        return loss

    def student_features(self, episode: Episode, rng: np.random.Generator) -> Tensor:
        share = self.settings.token_dropout
        rows = [drop_tokens(row, share, rng) if share else row for row in episode.tokens]
        return self.encoder(rows, self.student)

    def select_memory(self, lesson: Lesson) -> Rows:
        """Section 3.5. Rows are kept as text: their embedding-layer outputs say just as much."""
        if self.settings.memory == "random":
            rng, groups = self.rng(lesson.name, "memory"), by_intent(lesson.train).values()
            return tuple(row for group in groups for row in sample(group, MEMORY_SHOTS, rng))
        features = self.encode([row.text for row in lesson.train], lesson.name)
        return nearest_and_farthest(features, lesson.train)

    def footprint(self) -> Footprint:
        trained, stored, examples = super().footprint()
        return Footprint(trained * (2 if self.settings.teacher else 1), stored, examples)


def train_alone(method: PrototypeMethod, lesson: Lesson, phase: str = MAIN_PHASE) -> PrefixAdapter:
    """A new prefix and adapter, trained on one task by eq. 3."""
    settings, encoder = method.settings, method.encoder
    episodes = Episodes(lesson.train, encoder, method.rng(lesson.name, "alone"))
    with seeded(method.context.seed, lesson.name, "alone"):
        modules = encoder.new_modules(settings.prefix_length, settings.adapter_rank)
        rate = settings.learning_rate
        for _ in optimise(modules.parameters(), settings.episodes, rate, lesson, phase):
            episode = episodes.draw(settings.ways, settings.episode_shots)
            features = encoder(episode.tokens, modules)
            loss = similarity_loss(features, episode.members, settings.temperature)
            loss.backward()
            lesson.log(**{f"{phase}_loss": loss})
    return modules


def distillation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Eq. 4, as a mean. The norm is not squared; torch takes its gradient at zero to be zero.

    Features have unit length here, as in every cosine: the backbone's own scale would otherwise
    decide the balance of eq. 6.
    """
    return torch.linalg.vector_norm(normalize(student) - normalize(teacher), dim=1).mean()


def pareto_weight(first: Tensor, second: Tensor) -> Tensor:
    """The w in [0, 1] that makes w * first + (1 - w) * second shortest (Sener and Koltun 2018)."""
    gap = second - first
    distance = gap @ gap
    return torch.where(distance > 0, (gap @ second / distance).clamp(0, 1), 0.5)


def balance(
    first: Tensor, second: Tensor, parameters: list[torch.nn.Parameter], weighting: str
) -> Tensor:
    """Eq. 6: set the gradients to those of w * first + (1 - w) * second, and return w."""
    gradients = [
        torch.cat([part.flatten() for part in torch.autograd.grad(loss, parameters)])
        for loss in (first, second)
    ]
    compared = gradients
    if weighting == "normalised":
        compared = [
            gradient / (loss.detach() * gradient.norm()).clamp(min=1e-12)
            for gradient, loss in zip(gradients, (first, second), strict=True)
        ]
    weight = first.new_full((), FIXED_WEIGHT) if weighting == "fixed" else pareto_weight(*compared)
    # A loss with nothing to teach would otherwise take all the weight, and stop all learning.
    weight = torch.where(gradients[1].any(), torch.where(gradients[0].any(), weight, 0), 1)
    mixed = torch.lerp(gradients[1], gradients[0], weight).split([p.numel() for p in parameters])
    for parameter, gradient in zip(parameters, mixed, strict=True):
        parameter.grad = gradient.view_as(parameter)
    return weight
