"""LwF, learning without forgetting (Li and Hoiem 2016)."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from trainers.methods.encoder.classifier import ClassifierMethod, ClassifierSettings, Row
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.models.packing import to_device


class LwFSettings(ClassifierSettings):
    distillation_weight: float = Field(1.0, ge=0)
    """The paper's lambda_o: the weight of each old head's distillation loss."""
    temperature: float = Field(2.0, gt=0)
    """The paper's T: the temperature by which the old heads' logits are divided."""


@register
class LwF(ClassifierMethod):
    """Fine-tune, while distilling the old heads' initial outputs on the new task's rows."""

    name = "lwf"
    source = "Li and Hoiem 2016"
    stores = "one tuned backbone; a linear head for each task"
    Settings = LwFSettings
    settings: LwFSettings

    def train(self, lesson: Lesson, rows: Sequence[Row]) -> None:
        """Record the old heads' responses, warm the new head up alone, then train everything."""
        features = self.encoder.embed([row.example.text for row in rows])
        old = [head for task, head in self.heads.items() if task != lesson.name]
        with torch.no_grad():
            recorded = [head(features) for head in old]
        if lesson.name in self.heads:
            self.run_steps(lesson, rows, self.head_losses(features), self.settings, "warm-up")

        def losses(batch: Sequence[Row]) -> dict[str, Tensor]:
            new_features = self.encoder([row.tokens for row in batch])
            positions = to_device([row.position for row in batch], new_features.device)
            distilled = new_features.new_zeros(())
            for head, responses in zip(old, recorded, strict=True):
                distilled += distillation(
                    head(new_features), responses[positions], self.settings.temperature
                )
            new = self.cross_entropy(self.logits(new_features), batch)
            return {
                "loss": new + self.settings.distillation_weight * distilled,
                "distillation": distilled,
            }

        self.run_steps(lesson, rows, losses, self.settings)


def distillation(logits: Tensor, recorded: Tensor, temperature: float) -> Tensor:
    """The distillation loss of eq. 2 to 4. As in the authors' code, it is not scaled by T^2."""
    return cross_entropy(logits / temperature, (recorded / temperature).softmax(1))
