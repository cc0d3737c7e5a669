"""Streaming linear discriminant analysis on a frozen encoder (Hayes and Kanan 2020).

The paper updates its covariance row by row, around running means. A task arrives whole here, so
its exact scatter is added at once, and the model is the same in every task order.
"""

from collections.abc import Sequence
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.base import EncoderSettings
from trainers.methods.encoder.prototypes import PrototypeMethod, class_means, intent_numbers
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.store.state import State


class SLDASettings(EncoderSettings):
    shrinkage: float = Field(0.1, ge=1e-6, le=1)
    """Epsilon: how far the covariance is shrunk towards the identity. At 1, this is a nearest-mean
    classifier."""


@register
class StreamingLDA(PrototypeMethod):
    """The nearest class mean under one covariance, shared by all intents of all tasks."""

    name = "slda"
    source = "Hayes and Kanan 2020"
    stores = "one covariance; a mean for each intent"
    Settings: ClassVar[type[SLDASettings]] = SLDASettings
    settings: SLDASettings
    ignores_order = True

    def __init__(self, settings: SLDASettings, context: Context) -> None:
        super().__init__(settings, context)
        shape = self.width, self.width
        self.scatter = torch.zeros(shape, dtype=torch.float64, device=context.device)
        self.rows = 0

    @property
    def width(self) -> int:
        """The dimension of the features."""
        return self.encoder.width

    def encode(self, texts: Sequence[str], task: str) -> Tensor:
        """Normalise the features to unit length, so that one shrinkage suits every backbone."""
        return normalize(self.encoder.frozen_features(texts))

    def fit(self, lesson: Lesson) -> None:
        features = self.encode([row.text for row in lesson.train], lesson.name)
        self.prototypes[lesson.name] = means = class_means(features, lesson.train)
        residuals = (features - means[intent_numbers(lesson.train)]).double()
        self.scatter = self.scatter + residuals.T @ residuals
        self.rows += len(residuals)
        self.solve()

    def solve(self) -> None:
        """Find the Cholesky factor of the shrunk covariance."""
        covariance, shrinkage = self.scatter.clone(), self.settings.shrinkage
        if self.context.protocol != "task":
            # An intent that several tasks share also varies between those tasks' means.
            for task, task_means in self.prototypes.items():
                shifts = (task_means - self.means(task)).double()
                covariance.addmm_(shifts.T * shifts.new_tensor(self.sizes[task]), shifts)
        covariance *= (1 - shrinkage) / self.rows
        covariance.diagonal().add_(shrinkage / self.width)
        self.cholesky_factor = torch.linalg.cholesky(covariance)
        self.linear: tuple[Tensor, Tensor] | None = None

    def whiten(self, points: Tensor) -> Tensor:
        """Map points to a space in which Euclidean distance is the Mahalanobis distance."""
        return torch.linalg.solve_triangular(
            self.cholesky_factor.T, points.double(), upper=True, left=False
        )

    def scores(self, texts: Sequence[str], task: str) -> Tensor:
        """A decreasing function of the Mahalanobis distance, which ranks as `label_scores` does."""
        distances = torch.cdist(self.whiten(self.embed(texts, task)), self.whiten(self.means(task)))
        return 1 / (1 + distances.square() / self.width)

    def label_scores(self, texts: Sequence[str]) -> Tensor:
        """The paper's linear scores W z + b, whose weights are cached until the next task."""
        tasks = sorted(self.intents)
        if self.linear is None:
            means = torch.cat([self.means(task) for task in tasks]).double().T
            weights = torch.cholesky_solve(means, self.cholesky_factor)
            self.linear = weights, -(means * weights).sum(0) / 2
        weights, biases = self.linear
        return self.by_label([self.embed(texts, tasks[0]).double() @ weights + biases])

    def state(self) -> State:
        state = super().state()
        state.tensors["scatter"], state.data["rows"] = self.scatter, self.rows
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        self.scatter, self.rows = state.tensors["scatter"].to(self.scatter), state.data["rows"]
        self.solve()

    def footprint(self) -> Footprint:
        trained, stored, examples = super().footprint()
        return Footprint(trained, stored + self.scatter.numel(), examples)
