"""O-LoRA, orthogonal low-rank adaptation, and its baseline SeqLoRA (Wang et al. 2023).

The paper tunes a language model, whose output layer is fixed and whose prompt lists the task's
labels. We tune an encoder. To match the paper, old heads stay fixed, and a row's softmax covers
only its own task's intents.
"""

from collections.abc import Sequence
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from trainers.hashing import digest
from trainers.methods.base import Context
from trainers.methods.encoder.classifier import ClassifierMethod, ClassifierSettings, Row
from trainers.methods.registry import register
from trainers.models.lora import QUERIES_AND_VALUES, add_lora, lora_layers


class LoRASettings(ClassifierSettings):
    lora_rank: int = Field(8, ge=1, le=1024)
    """The rank r of the LoRA matrices on each layer's queries and values."""
    lora_alpha: int = Field(32, ge=1)
    """The LoRA update is scaled by this value divided by the rank."""


class OLoRASettings(LoRASettings):
    orthogonality_weight: float = Field(0.5, ge=0)
    """The paper's lambda_1: the weight of the penalty on overlap with earlier tasks' subspaces."""


@register
class SeqLoRA(ClassifierMethod):
    """One set of LoRA matrices in a frozen backbone, trained on each task in turn."""

    name = "seq-lora"
    source = "Wang et al. 2023"
    stores = "one set of LoRA matrices; a linear head for each task"
    Settings: ClassVar[type[LoRASettings]] = LoRASettings

    def __init__(self, settings: LoRASettings, context: Context) -> None:
        super().__init__(settings, context)
        self.encoder.requires_grad_(False)

    def add_task(self, task: str, intents: Sequence[str]) -> None:
        if not self.columns:
            self.add_matrices(task)
        super().add_task(task, intents)

    def add_matrices(self, task: str) -> None:
        rank, alpha = self.settings.lora_rank, self.settings.lora_alpha
        add_lora(self.encoder.model, rank, alpha, QUERIES_AND_VALUES, digest(task))


@register
class OLoRA(SeqLoRA):
    """New LoRA matrices for each task, kept orthogonal to the old ones, which stay in use."""

    name = "o-lora"
    stores = "LoRA matrices and a linear head for each task"
    source = "Wang et al. 2023"
    Settings = OLoRASettings

    def add_task(self, task: str, intents: Sequence[str]) -> None:
        if self.columns:
            self.add_matrices(task)
        super().add_task(task, intents)

    def losses(self, batch: Sequence[Row]) -> dict[str, Tensor]:
        loss, overlap = super().losses(batch)["loss"], self.overlap()
        return {"loss": loss + self.settings.orthogonality_weight * overlap, "overlap": overlap}

    def overlap(self) -> Tensor:
        """The orthogonality loss of eq. 8.

        The paper sums squares, but we sum absolute values, as the authors' code does.
        """
        total = torch.zeros((), device=self.context.device)
        for layer in lora_layers(self.encoder.model):
            *old, new = (matrix.weight for matrix in layer.lora_A.values())
            if old:
                total = total + (torch.cat(old) @ new.T).abs().sum()
        return total
