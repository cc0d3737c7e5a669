"""PLE, the prefix-guided lightweight encoder (Li et al. 2022). Equation numbers are the paper's.

The default settings give the paper's algorithm. Lines marked "departure" do nothing with them.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from trainers.data.task import Rows, by_intent
from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.augmented_episodes import AugmentedEpisodes
from trainers.methods.encoder.depths import embed_depths
from trainers.methods.encoder.ple_settings import PLESettings, TeacherSettings
from trainers.methods.encoder.prototypes import (
    PrototypeMethod,
    class_means,
    nearest_and_farthest,
    similarity_loss,
)
from trainers.methods.encoder.whitening import Whitening
from trainers.methods.lesson import MAIN_PHASE, Lesson
from trainers.methods.registry import register
from trainers.models.captured_encoder import training_encoder
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.training import optimise, sample, seeded, size, trainable

MEMORY_SHOTS = 2
FIXED_WEIGHT = 0.9
"""The weight of the new task in the ablation "w/o DWR" (section 4.9)."""


@register
class OriginalPLE(PrototypeMethod):
    """PLE as its paper has it: one prefix and adapter, taught by a teacher and by replay."""

    name = "ple-original"
    source = "Li et al. 2022 (PLE)"
    stores = "one prefix and adapter; every shot, or two for each intent"
    Settings = PLESettings
    settings: PLESettings

    def __init__(self, settings: PLESettings, context: Context) -> None:
        super().__init__(settings, context)
        self.student = self.encoder.new_modules(settings.prefix_length, settings.adapter_rank)
        self.parts["student"] = self.student
        self.parts["whitening"] = self.whitening = Whitening(settings.shrinkage)

    def encode(self, texts: Sequence[str], task: str) -> Tensor:
        """The features that eq. 7 compares with the prototypes."""
        return self.whitening(self.student_features(texts, self.settings.join_depths))

    def student_features(self, texts: Sequence[str], joined: bool = False) -> Tensor:
        if joined:  # departure
            return embed_depths(self.encoder, texts, self.student)
        return self.encoder.embed(texts, self.student)

    def refresh_prototypes(self) -> None:
        """Section 3.7: the prototypes of all tasks so far, under the student as it is now."""
        features = {
            task: self.student_features([row.text for row in rows], self.settings.join_depths)
            for task, rows in self.support.items()
        }
        if self.settings.shrinkage < 1:  # departure
            self.whitening.fit(features, self.support)
        for task, rows in self.support.items():
            self.prototypes[task] = self.whitening(class_means(features[task], rows))

    def fit(self, lesson: Lesson) -> None:
        self.train_student(lesson, self.teacher_features(lesson) if self.settings.teacher else None)
        if self.settings.memory != "none":
            self.memory[lesson.name] = self.select_memory(lesson)
        from_shots = self.settings.prototypes == "shots"
        self.support[lesson.name] = lesson.train if from_shots else self.memory[lesson.name]
        self.refresh_prototypes()

    def teacher_features(self, lesson: Lesson) -> Tensor:
        """Section 3.4. A teacher learns its task alone, so all task orders can share it."""

        def compute() -> dict[str, Tensor]:
            teacher = train_alone(self, lesson, "teacher")
            return {"features": self.encoder.embed([row.text for row in lesson.train], teacher)}

        settings = self.settings.values_of(TeacherSettings)
        key = (settings, self.context.seed, lesson.name, lesson.train)
        saved = self.context.cache.get("teacher", key, compute, trained=True)
        return saved["features"].to(self.context.device)

    def train_student(self, lesson: Lesson, teacher: Tensor | None) -> None:
        """Section 3.6: each step learns the new task, and replays one old task."""
        settings, rng = self.settings, self.rng(lesson.name, "student")
        new_task_loss = self.new_task_loss(lesson.train, teacher, rng)
        memory_loss = self.memory_loss(rng)
        parameters = trainable(self.student)
        steps = settings.steps(settings.student_episodes, len(lesson.train))
        rate = settings.student_rate_factor * settings.learning_rate
        for _ in optimise(parameters, steps, rate, lesson):
            new = new_task_loss()
            lesson.log(new_task_loss=new)
            if not self.memory:
                new.backward()
                continue
            old = memory_loss()
            weight = balance(new, old, parameters, settings.weighting)  # eq. 6
            lesson.log(memory_loss=old, new_task_weight=weight, memory_weight=1 - weight)

    def new_task_loss(
        self, rows: Rows, teacher: Tensor | None, rng: np.random.Generator
    ) -> Callable[[], Tensor]:
        """Return a function that draws an episode of the new task and computes its loss."""
        settings, episodes = self.settings, episodes_of(self, rows, self.student, rng)
        temperature = episodes.softening * settings.temperature
        encode = training_encoder(self.encoder, self.student)

        def loss() -> Tensor:
            episode = episodes.draw(settings.ways, settings.episode_shots)
            features = encode(episode.tokens)
            if teacher is None:
                return similarity_loss(features, episode.members, temperature)  # eq. 3
            distance = distillation_loss(features, teacher[episode.indices])  # eq. 4
            total = settings.distillation_weight * distance
            if weight := settings.similarity_weight:  # departure
                total = total + weight * similarity_loss(features, episode.members, temperature)
            return total

        return loss

    def memory_loss(self, rng: np.random.Generator) -> Callable[[], Tensor]:
        """Return a function that draws an episode of one old task and computes its loss."""
        settings, memory = self.settings, dict(sorted(self.memory.items()))
        before: dict[str, Tensor] = {}
        if settings.memory_distillation:  # departure
            for task, rows in memory.items():
                before[task] = self.student_features([row.text for row in rows])
        old = {
            task: episodes_of(self, rows, self.student, rng, before.get(task))
            for task, rows in memory.items()
        }
        tickets = list(old)
        if settings.replay_by == "size":  # departure
            tickets = [task for task in old for _ in range(round(len(old[task].classes) ** 0.5))]
        encode = training_encoder(self.encoder, self.student)

        def loss() -> Tensor:
            task = tickets[rng.integers(len(tickets))]
            episode = old[task].draw(settings.replay_ways, settings.episode_shots)
            features = encode(episode.tokens)
            tau = old[task].softening * (settings.replay_temperature or settings.temperature)
            total = similarity_loss(features, episode.members, tau)  # eq. 5
            if weight := settings.memory_distillation:  # departure
                total = total + weight * distillation_loss(features, before[task][episode.indices])
            return total

        return loss

    def select_memory(self, lesson: Lesson) -> Rows:
        """Section 3.5. Rows are kept as text, since their embeddings reveal the text anyway."""
        if self.settings.memory == "all" and self.settings.prototypes == "shots":  # departure
            return lesson.train
        if self.settings.memory == "random":
            rng, groups = self.rng(lesson.name, "memory"), by_intent(lesson.train).values()
            return tuple(row for group in groups for row in sample(group, MEMORY_SHOTS, rng))
        features = self.student_features([row.text for row in lesson.train])
        return nearest_and_farthest(features, lesson.train)

    def footprint(self) -> Footprint:
        trained, stored, examples = super().footprint()
        stored += size(self.whitening.buffers())
        return Footprint(trained * (2 if self.settings.teacher else 1), stored, examples)


@register
class PLE(OriginalPLE):
    """PLE, whose small preset departs from the paper in order to forget less."""

    name = "ple"


def train_alone(method: PrototypeMethod, lesson: Lesson, phase: str = MAIN_PHASE) -> PrefixAdapter:
    """Train a new prefix and adapter on one task, by eq. 3."""
    settings, encoder = method.settings, method.encoder
    with seeded(method.context.seed, lesson.name, "alone"):
        modules = encoder.new_modules(settings.prefix_length, settings.adapter_rank)
        episodes = episodes_of(method, lesson.train, modules, method.rng(lesson.name, "alone"))
        steps = settings.steps(settings.episodes, len(lesson.train))
        temperature = episodes.softening * settings.temperature
        encode = training_encoder(encoder, modules)
        for _ in optimise(modules.parameters(), steps, settings.learning_rate, lesson, phase):
            episode = episodes.draw(settings.ways, settings.episode_shots)
            loss = similarity_loss(encode(episode.tokens), episode.members, temperature)
            loss.backward()
            lesson.log(**{f"{phase}_loss": loss})
    return modules


def episodes_of(
    method: PrototypeMethod,
    rows: Rows,
    modules: PrefixAdapter,
    rng: np.random.Generator,
    features: Tensor | None = None,
) -> AugmentedEpisodes:
    """The episodes of `rows`. Any hard negatives are chosen by the rows' features under `modules`.

    Pass these `features` if they are already computed.
    """
    settings = method.settings
    if settings.neighbours and features is None:
        features = method.encoder.embed([row.text for row in rows], modules)
    return AugmentedEpisodes(
        rows,
        method.encoder,
        rng,
        features=features if settings.neighbours else None,
        neighbours=settings.neighbours,
        token_dropout=settings.token_dropout,
        token_noise=settings.token_noise,
    )


def distillation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Eq. 4, as a mean. The norm is not squared; torch takes its gradient at zero to be zero.

    The features are scaled to unit length, as they are in every cosine. Otherwise the backbone's
    scale would decide the balance of eq. 6.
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
