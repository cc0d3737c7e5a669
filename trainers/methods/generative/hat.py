"""HAT, hard attention to the task (Serrà et al. 2018). Equation numbers are the paper's."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from trainers.methods.base import Context
from trainers.methods.generative.growing import GrowingMethod
from trainers.methods.generative.prompts import Row
from trainers.methods.generative.settings import GenerativeSettings
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.models.continuations import Batch, batch_loss
from trainers.models.cuda_graphs import Losses
from trainers.models.packing import to_device
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.training import trainable

EMBEDDING_LIMIT = 6.0
"""Task embeddings are clamped to this magnitude, as in the paper."""


class HATSettings(GenerativeSettings):
    adapter_rank: int = Field(512, ge=1, le=4096)
    """The inner width of the adapters, whose units are divided among the tasks."""
    mask_learning_rate: float = Field(0.05, gt=0, le=1)
    """The peak learning rate of the task embedding, from which the masks are computed."""
    sparsity: float = Field(0.75, ge=0)
    """The paper's c: the weight of the penalty on using units that no earlier task uses."""
    max_sharpness: float = Field(400.0, ge=1)
    """The slope that the masks' sigmoid is annealed to in each epoch: s_max."""


class _FunctionAdapter(PrefixAdapter):
    """An adapter that applies `function(layer index, feed-forward output)` in each layer."""

    def __init__(self, function: Callable[[int, Tensor], Tensor]) -> None:
        super().__init__(0, 0, (0, 0), 0, 0)
        self.function = function

    def adapt(self, layer: int, hidden: Tensor) -> Tensor:
        return self.function(layer, hidden)


@register
class HAT(GrowingMethod):
    """Each task learns masks over shared adapters, and the weights under old masks stay fixed."""

    name = "hat"
    needs_task = True
    source = "Serrà et al. 2018"
    stores = "shared adapters, and masks for each task"
    Settings: ClassVar[type[HATSettings]] = HATSettings
    isolated = True

    def __init__(self, settings: HATSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.adapters: Any = self.decoder.new_modules(0, settings.adapter_rank).adapters
        self.embeddings = nn.ParameterList()
        self.parts.update({"adapters": self.adapters, "embeddings": self.embeddings})
        self.units = [settings.adapter_rank, self.decoder.width]
        """The sizes of the two parts of a layer's mask: the adapter's inner units and outputs."""

    def add_task(self) -> None:
        embedding = torch.randn(self.decoder.depth, sum(self.units))
        self.embeddings.append(embedding.to(self.context.device))

    def task_parameters(self, task_index: int) -> list[nn.Parameter]:
        return [self.embeddings[task_index], *trainable(self.adapters)]

    def trained_parameters(self, task: str) -> Iterable[Any]:
        embedding, *weights = self.task_parameters(self.numbers[task])
        return [
            {"params": weights},
            {"params": [embedding], "lr": self.settings.mask_learning_rate},
        ]

    def masks(self, task: str) -> Tensor:
        """A task's final masks, as [layers, units].

        They are exactly 0 or 1, because Adam would scale even a tiny leaked gradient up to a full
        step.
        """
        return (self.embeddings[self.numbers[task]] > 0).float()

    def used_by_others(self, task: str) -> Tensor:
        """The paper's cumulative attention: 1 for each unit that another task uses."""
        others = [self.masks(other) for other in self.numbers if other != task]
        return torch.stack([torch.zeros_like(self.masks(task)), *others]).amax(0)

    def modules(self, task: str) -> PrefixAdapter:
        return _FunctionAdapter(partial(self._adapt, task, self.masks(task)))

    def features(self, task: str, layer: int, hidden: Tensor) -> Tensor:
        """The input of a layer's adapter. CTR overrides this."""
        return hidden

    def _adapt(self, task: str, masks: Tensor, layer: int, hidden: Tensor) -> Tensor:
        adapter, (inner, outer) = self.adapters[layer], masks[layer].split(self.units)
        features = self.features(task, layer, hidden)
        return hidden + outer * adapter.up(inner * adapter.down(features).relu())

    def train(self, lesson: Lesson, rows: Sequence[Row]) -> None:
        """Train with eq. 2: a weight between two units that other tasks use gets no gradient."""
        with ExitStack() as hooks:
            for adapter, used_by_others in zip(
                self.adapters, self.used_by_others(lesson.name), strict=True
            ):
                inner, outer = used_by_others.split(self.units)
                free_weights = 1 - torch.minimum(outer[:, None], inner)
                hooks.enter_context(adapter.down.weight.register_hook((1 - inner[:, None]).mul))
                hooks.enter_context(adapter.up.weight.register_hook(free_weights.mul))
            super().train(lesson, rows)
        lesson.notes["taken_units"] = 100 * float(
            torch.maximum(self.used_by_others(lesson.name), self.masks(lesson.name)).mean()
        )

    def batches(self, lesson: Lesson, rows: Sequence[Row]) -> list[list[Row]]:
        """Return the batches, and set the masks' sharpness for each of them by eq. 3.

        It rises linearly within each epoch. An epoch of a single batch uses the highest value.
        """
        batches, highest = super().batches(lesson, rows), self.settings.max_sharpness
        steps_per_epoch = math.ceil(len(rows) / self.settings.batch_size)
        one_epoch = np.linspace(highest, 1 / highest, steps_per_epoch)[::-1]
        self.sharpness: list[float] = np.resize(one_epoch, len(batches)).tolist()
        return batches

    def collate(self, rows: Sequence[Row], progress: float) -> tuple[Batch, Tensor]:
        sharpness = self.sharpness[round(progress * len(self.sharpness)) - 1]
        return super().collate(rows, progress), to_device([sharpness], self.context.device)

    def losses(self, batch: tuple[Batch, Tensor], task: str) -> Losses:
        (rows, sharpness), embedding = batch, self.embeddings[self.numbers[task]]
        embedding.detach().clamp_(-EMBEDDING_LIMIT, EMBEDDING_LIMIT)
        masks = soft_masks(embedding, sharpness)
        mean, _ = batch_loss(
            self.decoder, rows, _FunctionAdapter(partial(self._adapt, task, masks))
        )
        free_units = 1 - self.used_by_others(task)
        newly_used = (masks * free_units).sum() / free_units.sum().clamp(min=1)  # eq. 5
        return {"loss": mean + self.settings.sparsity * newly_used}


def soft_masks(embedding: Tensor, sharpness: Tensor | float) -> Tensor:
    """Eq. 1: sigmoid(sharpness * embedding), with the paper's gradient compensation.

    The compensated gradient equals the gradient at a sharpness of 1, times a constant that Adam
    ignores.
    """
    unsharpened = embedding.sigmoid()
    return (sharpness * embedding.detach()).sigmoid() + (unsharpened - unsharpened.detach())
