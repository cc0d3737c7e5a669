"""L2KD, lifelong language knowledge distillation (Chuang et al. 2020), in its Word-KD form."""

from collections.abc import Sequence

from pydantic import Field

from trainers.methods.base import Footprint
from trainers.methods.generative.dcl_loss import Distillation, lm_targets
from trainers.methods.generative.lamol import LamolSettings, LamolT
from trainers.methods.generative.prompts import Row
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.models.continuations import Batch, batch_loss, collate, hidden_states
from trainers.models.cuda_graphs import Losses
from trainers.training import seeded


class L2KDSettings(LamolSettings):
    kd_alpha: float = Field(1.0, ge=0, le=1)
    """The share of distillation in a new row's loss. The rest is cross-entropy."""
    kd_temperature: float = Field(2.0, gt=0)
    """Tau: the temperature by which logits are divided in distillation."""


@register
class L2KD(LamolT):
    """LAMOL, with each new task distilled from a teacher that has learned that task alone."""

    name = "l2kd"
    source = "Chuang et al. 2020"
    Settings = L2KDSettings
    settings: L2KDSettings
    teacher: Distillation | None = None

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        super().fit(lesson, self.add_teacher_states(lesson, rows))
        self.teacher = None

    def collate(self, rows: Sequence[Row], progress: float) -> Batch:
        """Collate the new rows, which are distilled, and the pseudo rows, which are not.

        As in the authors' code, each kind is averaged separately, so a few pseudo rows weigh as
        much as the rest of their batch.
        """
        new = self.averaged_targets([row for row in rows if row.teacher is not None])
        pseudo = self.averaged_targets([row for row in rows if row.teacher is None])
        return collate(new + pseudo, self.decoder, self.static)

    def losses(self, batch: Batch, task: str) -> Losses:
        return {"loss": batch_loss(self.decoder, batch, self.shared_modules, None, self.teacher)[0]}

    def add_teacher_states(self, lesson: Lesson, rows: list[Row]) -> list[Row]:
        """Train a new teacher on this task alone, and attach its hidden states to the rows."""
        settings = self.settings
        teacher_lesson = Lesson(lesson.name, lesson.train)
        teacher_lesson.progress = lambda _, step, steps: lesson.progress("teacher", step, steps)
        with seeded(self.context.seed, lesson.name, "teacher"):
            teacher = LamolT(settings, self.context)
            teacher.train(teacher_lesson, rows)
        decoder = teacher.decoder
        self.teacher = Distillation(
            decoder.table(), settings.kd_alpha, settings.kd_temperature, "kl"
        )
        states = hidden_states(decoder, [lm_targets(row) for row in rows], teacher.shared_modules)
        return [
            row._replace(teacher=row_states) for row, row_states in zip(rows, states, strict=True)
        ]

    def footprint(self) -> Footprint:
        """The teacher is trained too, but not kept."""
        trained, stored, _ = super().footprint()
        return Footprint(2 * trained, stored)
