"""DER++, dark experience replay (Buzzega et al. 2020, algorithm 2)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import mse_loss

from trainers.data.task import Rows
from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.classifier import ClassifierMethod, ClassifierSettings, Row
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.store.state import State, rows_from_json
from trainers.training import sample, size


class DERSettings(ClassifierSettings):
    memory_size: int = Field(500, ge=1)
    """The number of rows that are kept, for all tasks together."""
    logit_weight: float = Field(0.5, ge=0)
    """Alpha: the weight of the squared error from the stored logits."""
    label_weight: float = Field(0.5, ge=0)
    """Beta: the weight of the cross-entropy on stored rows."""


class MemoryEntry(NamedTuple):
    """A row in the replay memory, with the logits that the model gave it."""

    row: Row
    logits: Tensor
    """The logits at the step that stored the row. They cover only the intents known then."""

    def target(self, intents: int) -> Tensor:
        """The stored logits, padded to `intents` columns with the row's lowest logit.

        The authors' classifier has all classes from the start, and so stores low logits for future
        ones. Ours grows, and the padding stands in for them.
        """
        return torch.cat([self.logits, self.logits.min().expand(intents - len(self.logits))])


@register
class DarkReplay(ClassifierMethod):
    """Replay a reservoir of rows, matching both their labels and their stored logits."""

    name = "der++"
    source = "Buzzega et al. 2020"
    stores = "one tuned backbone and its heads; a fixed number of rows, with their logits"
    Settings = DERSettings
    settings: DERSettings
    trains_against_old_intents = True
    row_keys = ("memory",)

    def __init__(self, settings: DERSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.memory: list[MemoryEntry] = []
        self.offered = 0
        """The number of rows that the reservoir has seen, counting each once per epoch."""

    def train(self, lesson: Lesson, rows: Sequence[Row]) -> None:
        self.reservoir_rng = self.rng(lesson.name, "reservoir")
        super().train(lesson, rows)

    def losses(self, batch: Sequence[Row]) -> dict[str, Tensor]:
        """Eq. 6, from the batch and two samples of the same size from the memory."""
        for_logits, for_labels = (
            sample(self.memory, len(batch), self.reservoir_rng) for _ in range(2)
        )
        parts = batch, [each.row for each in for_logits], [each.row for each in for_labels]
        features = self.encoder([row.tokens for part in parts for row in part])
        new, replayed_logits, label_logits = self.logits(features).split(list(map(len, parts)))
        loss = self.cross_entropy(new, batch)
        if self.memory:
            error = mse_loss(
                replayed_logits, torch.stack([each.target(new.shape[1]) for each in for_logits])
            )
            loss += self.settings.logit_weight * error
            loss += self.settings.label_weight * self.cross_entropy(label_logits, parts[2])
        for row, logits in zip(batch, new.detach(), strict=True):
            self.offer(MemoryEntry(row, logits.clone()))
        return {"loss": loss}

    def offer(self, candidate: MemoryEntry) -> None:
        """Reservoir sampling: every row seen is equally likely to be in the memory."""
        self.offered += 1
        if len(self.memory) < self.settings.memory_size:
            self.memory.append(candidate)
        elif (place := self.reservoir_rng.integers(self.offered)) < len(self.memory):
            self.memory[place] = candidate

    def kept_rows(self) -> dict[str, Rows]:
        rows = [each.row for each in self.memory]
        return {t: tuple(row.example for row in rows if row.task == t) for t in self.intents}

    def state(self) -> State:
        state = super().state()
        state.data["memory"] = [(each.row.task, each.row.example) for each in self.memory]
        state.data["offered"] = self.offered
        state.tensors |= {f"logits/{n}": each.logits for n, each in enumerate(self.memory)}
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        self.offered = state.data["offered"]
        for number, (task, stored) in enumerate(state.data["memory"]):
            [example] = rows_from_json([stored])
            row = Row(task, example, self.encoder.tokens([example.text])[0])
            logits = state.tensors[f"logits/{number}"].to(self.context.device)
            self.memory.append(MemoryEntry(row, logits))

    def footprint(self) -> Footprint:
        trained = size(self.parts.parameters())
        logits = sum(len(each.logits) for each in self.memory)
        return Footprint(trained, trained + logits, len(self.memory))
