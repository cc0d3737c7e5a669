"""SEQ*, sequential fine-tuning that freezes most weights early (Zheng, Qiu and Ma 2024).

This is the paper's variant W + FixBC: warm up the backbone, then fix it and the old classifiers.
Heads use cosines when no task is given. The optional fourth strategy, which allocates heads in
advance, is left out, because a stream does not reveal future intents.
"""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from trainers.methods.encoder.classifier import ClassifierMethod, ClassifierSettings, Row
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register


class SeqStarSettings(ClassifierSettings):
    warm_up_epochs: int = Field(3, ge=0)
    """Passes over the first task in which the backbone is trained too."""


@register
class SeqStar(ClassifierMethod):
    """Tune the backbone on the first task, then freeze it, and every head once it is learned."""

    name = "seq-star"
    source = "Zheng, Qiu and Ma 2024"
    stores = "one tuned backbone; a head for each task"
    Settings = SeqStarSettings
    settings: SeqStarSettings
    trains_against_old_intents = True

    def add_task(self, task: str, intents: Sequence[str]) -> None:
        self.parts.requires_grad_(False)  # strategies S1 and S2: freeze backbone and old heads
        super().add_task(task, intents)

    def logits(self, features: Tensor) -> Tensor:
        """Strategy S3: use unscaled cosines, so that a new head's logits cannot dominate."""
        if self.context.protocol == "task":
            return super().logits(features)
        weights = torch.cat([head.weight for head in self.heads.values()])
        return normalize(features) @ normalize(weights).T

    def train(self, lesson: Lesson, rows: Sequence[Row]) -> None:
        if len(self.intents) == 1 and (epochs := self.settings.warm_up_epochs):
            warm_up = self.settings.model_copy(update={"epochs": epochs, "min_steps": 1})
            self.encoder.requires_grad_()
            self.run_steps(lesson, rows, self.losses, warm_up, "warm-up")
            self.encoder.requires_grad_(False)
        if lesson.name in self.heads:
            features = self.encoder.embed([row.example.text for row in rows])
            self.run_steps(lesson, rows, self.head_losses(features), self.settings)
