"""The base class of the methods that put a growing linear classifier on top of the encoder."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainers.data.task import Example
from trainers.hashing import digest
from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.base import EncoderMethod
from trainers.methods.encoder.batches import BatchSettings
from trainers.methods.lesson import MAIN_PHASE, Lesson
from trainers.models.packing import Tokens, to_device
from trainers.store.state import State
from trainers.training import optimise, size, trainable


class ClassifierSettings(BatchSettings):
    head_learning_rate: float = Field(2e-5, gt=0, le=1)
    """The peak learning rate of the linear heads, which are randomly initialised."""


class Row(NamedTuple):
    """A tokenised training row."""

    task: str
    example: Example
    tokens: Tokens
    position: int = 0
    """The row's index among its lesson's rows."""


Loss = Callable[[Sequence[Row]], dict[str, Tensor]]
"""Maps a batch to a dict with the total under `loss`, and any other terms to log."""


class ClassifierMethod(EncoderMethod):
    """Fine-tunes the encoder, with a new linear head for each task's new intents.

    A subclass overrides `train`, `losses` or `logits`.
    """

    Settings: ClassVar[type[ClassifierSettings]] = ClassifierSettings
    trains_against_old_intents: ClassVar[bool] = False
    """Whether the softmax in training covers all intents, under the protocols that give no task.
    Otherwise it covers only the intents of the row's task."""

    def __init__(self, settings: ClassifierSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.encoder.requires_grad_()
        self.heads: dict[str, nn.Linear] = {}
        """The head of each task that brought new intents, in learning order."""
        self.columns: dict[str, dict[str, int]] = {}
        """For each task, the column of each of its intents in the logits."""

    def add_task(self, task: str, intents: Sequence[str]) -> None:
        """Add a head for a task's new intents.

        Except under the `task` protocol, an intent that an earlier task has keeps its column.
        """
        known = {
            name: column for of_task in self.columns.values() for name, column in of_task.items()
        }
        known = known if self.context.protocol != "task" else {}
        new = [name for name in intents if name not in known]
        first = sum(head.out_features for head in self.heads.values())
        known |= {name: first + number for number, name in enumerate(new)}
        self.columns[task] = {name: known[name] for name in intents}
        if new:
            head = nn.Linear(self.encoder.width, len(new)).to(self.context.device)
            self.heads[task] = self.parts[digest(task)] = head

    def logits(self, features: Tensor) -> Tensor:
        return torch.cat([head(features) for head in self.heads.values()], 1)

    # Learning

    def fit(self, lesson: Lesson) -> None:
        self.add_task(lesson.name, self.intents[lesson.name])
        tokens = self.encoder.tokens([row.text for row in lesson.train])
        pairs = enumerate(zip(lesson.train, tokens, strict=True))
        self.train(lesson, [Row(lesson.name, *pair, position) for position, pair in pairs])

    def train(self, lesson: Lesson, rows: Sequence[Row]) -> None:
        self.run_steps(lesson, rows, self.losses, self.settings)

    def losses(self, batch: Sequence[Row]) -> dict[str, Tensor]:
        logits = self.logits(self.encoder([row.tokens for row in batch]))
        return {"loss": self.cross_entropy(logits, batch)}

    def cross_entropy(self, logits: Tensor, batch: Sequence[Row]) -> Tensor:
        """The batch's mean cross-entropy. See `trains_against_old_intents` for its classes."""
        labels = [self.columns[row.task][str(row.example.intent)] for row in batch]
        if self.context.protocol == "task" or not self.trains_against_old_intents:
            others = torch.ones(logits.shape, dtype=torch.bool)
            for mask, row in zip(others, batch, strict=True):
                mask[list(self.columns[row.task].values())] = False
            logits = logits.masked_fill(others.to(logits.device, non_blocking=True), -torch.inf)
        return functional.cross_entropy(logits, to_device(labels, logits.device))

    def run_steps(
        self,
        lesson: Lesson,
        rows: Sequence[Row],
        losses: Loss,
        schedule: ClassifierSettings,
        phase: str = MAIN_PHASE,
    ) -> None:
        """Run the optimiser loop on `losses`, over the encoder's and heads' unfrozen weights."""
        purpose = "batches" if phase == MAIN_PHASE else phase
        batches = schedule.batches(len(rows), self.rng(lesson.name, purpose))
        groups: list[dict[str, Any]] = [
            {"params": trainable(self.encoder)},
            {"params": trainable(*self.heads.values()), "lr": schedule.head_learning_rate},
        ]
        for step in optimise(groups, len(batches), schedule.learning_rate, lesson, phase):
            found = losses([rows[index] for index in batches[step]])
            found["loss"].backward()
            if phase == MAIN_PHASE:
                lesson.log(**found)

    def head_losses(self, features: Tensor) -> Loss:
        """Return a loss that trains only the heads, on fixed features of the lesson's rows."""

        def losses(batch: Sequence[Row]) -> dict[str, Tensor]:
            positions = to_device([row.position for row in batch], features.device)
            return {"loss": self.cross_entropy(self.logits(features[positions]), batch)}

        return losses

    # Predicting and saving

    def scores(self, texts: Sequence[str], task: str) -> Tensor:
        return self._logits_of(texts, task).softmax(1)

    def label_scores(self, texts: Sequence[str]) -> Tensor:
        """Return logits, since a softmax within each task would hide which task fits best."""
        return self.by_label([self._logits_of(texts, task) for task in sorted(self.intents)])

    def _logits_of(self, texts: Sequence[str], task: str) -> Tensor:
        return self.logits(self.embed(texts, task))[:, list(self.columns[task].values())]

    def restore(self, state: State) -> None:
        for task, intents in state.data["intents"].items():
            if task not in self.columns:
                self.add_task(task, intents)
        super().restore(state)

    def footprint(self) -> Footprint:
        """Only one head is new in each task, so the largest counts as trainable."""
        head = max((size(head.parameters()) for head in self.heads.values()), default=0)
        return Footprint(size(trainable(self.encoder)) + head, size(self.parts.parameters()))
