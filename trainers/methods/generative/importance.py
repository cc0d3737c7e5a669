"""The base class of EWC and MAS, which penalise changes to important weights."""

from abc import abstractmethod
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from trainers.methods.base import Context, Footprint
from trainers.methods.generative.base import GenerativeMethod
from trainers.methods.generative.prompts import Row
from trainers.methods.generative.settings import TuningSettings
from trainers.methods.lesson import Lesson
from trainers.models.cuda_graphs import Losses
from trainers.store.state import State
from trainers.training import sample, size, trainable


class ImportanceSettings(TuningSettings):
    penalty: float = Field(1.0, ge=0)
    """The strength of the penalty on moving important weights: lambda."""
    importance_rows: int = Field(128, ge=1)
    """Importance is averaged over a random sample of this many of a task's rows."""


class ImportanceMethod(GenerativeMethod):
    """Adds lambda * sum(importance * (weight - anchor)^2) to the loss, over the trained weights."""

    stores = "the model, and an importance and an anchor for each trained weight"
    Settings = ImportanceSettings
    settings: ImportanceSettings

    def __init__(self, settings: ImportanceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.anchor = self.weights().detach()
        self.importances = torch.zeros_like(self.anchor)

    @abstractmethod
    def importance(self, row: Row) -> Tensor:
        """Each weight's importance for one row."""

    @abstractmethod
    def consolidate(self, importance: Tensor) -> None:
        """Add the task just learned to `importances` and `anchor`."""

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        self.train(lesson, rows)
        rows = sample(rows, self.settings.importance_rows, self.rng(lesson.name, "importance"))
        total = torch.zeros_like(self.anchor)
        self.decoder.dropout = 0.0
        try:
            for done, row in enumerate(rows):
                lesson.progress("importance", done, len(rows))
                total += self.importance(row)
        finally:
            self.decoder.dropout = self.settings.dropout
        self.consolidate(total / len(rows))

    def losses(self, batch: Any, task: str) -> Losses:
        losses = super().losses(batch, task)
        if not self.learned:
            return losses
        drift = (self.importances * (self.weights() - self.anchor).square()).sum()
        penalty = self.settings.penalty * drift
        return {"loss": losses["loss"] + penalty, "penalty": penalty}

    def weights(self) -> Tensor:
        """The trained weights as one vector."""
        return torch.cat([weight.flatten() for weight in trainable(self.parts)])

    def gradient(self, value: Tensor) -> Tensor:
        """The gradient of a scalar with respect to the trained weights, as one vector."""
        parts = torch.autograd.grad(value, trainable(self.parts))
        return torch.cat([part.flatten() for part in parts])

    def state(self) -> State:
        state = super().state()
        # "stiffness" is the name under which saved models hold the importances.
        state.tensors |= {"stiffness": self.importances, "anchor": self.anchor}
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        self.importances.copy_(state.tensors["stiffness"])
        self.anchor.copy_(state.tensors["anchor"])

    def footprint(self) -> Footprint:
        trained, stored, _ = super().footprint()
        return Footprint(trained, stored + size([self.importances, self.anchor]))
