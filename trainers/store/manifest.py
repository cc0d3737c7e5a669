"""The manifest of a model folder, `everlearn.json`, and the errors for an invalid folder."""

import os
from collections import Counter
from typing import Annotated, Any

from pydantic import BaseModel, Field

from trainers.data.task import Kind, Target
from trainers.errors import InputError, unknown
from trainers.options import Precision, ProtocolName
from trainers.store.formats import FORMAT

MANIFEST = "everlearn.json"
PACKED = "everlearn-packed.json"
"""The name of a packed model's manifest."""
Location = str | os.PathLike[str]
DIGITS = 4
"""The decimals kept of confidences and thresholds. Further ones vary with the batch."""
InnerPath = Annotated[str, Field(pattern=r"^(\w[\w.-]*/)*\w[\w.-]*$")]
"""A relative path that cannot point outside the model folder."""


def not_a_model(folder: Location) -> InputError:
    """Return the error for a folder that has no manifest."""
    return InputError(f"{folder} is not an Everlearn model: it has no {MANIFEST}.")


def damaged(folder: Location, name: str, cause: str) -> InputError:
    """Return the error for a bad file in a model folder or a packed model."""
    return InputError(f"The model in {folder} is damaged: {name} {cause}.")


class TaskInfo(BaseModel):
    """The labels and the calibration of one task of a model."""

    labels: list[str]
    """The task's intents, or its slot types in a model of slots alone."""
    slot_types: list[str] = []
    """The task's slot types, in a model of both intents and slots."""
    threshold: float
    """The confidence below which an utterance is out of the task's scope."""
    exponents: dict[str, Annotated[float, Field(gt=0, le=1)]] = {}
    """For each intent with few examples, the exponent that is applied to its confidence."""


class Manifest(BaseModel):
    """Describes a model: its method, settings, tasks and files."""

    format: int = FORMAT
    method: str
    plugin: str | None = Field(default=None, pattern=r"^[0-9a-f]{20}$")
    """The digest of the method's source, if it is a user's own method."""
    target: Target
    settings: dict[str, Any]
    revision: str
    """The backbone's commit, or the digest of its folder."""
    seed: int = 0
    precision: Precision = "float32"
    """The precision of the latest training. Prediction uses float32 on every machine."""
    protocol: ProtocolName = "task"
    """The protocol of the stream that the model was exported from."""
    preset: str | None = None
    chosen: list[str] | None = None
    """The names of the settings that the user gave, which override any preset. None if unknown."""
    stream: str | None = None
    """The key of the stream that the model was exported from. Any later change clears it."""
    answers_only: bool = False
    """Whether the training rows were left out of the state, so that the model cannot learn."""
    tasks: dict[str, TaskInfo] = {}
    state: str = Field(default="", pattern=r"^(state-[0-9a-f]{20})?$")
    """The name of the state's files, without their suffixes."""
    backbone: str = Field(default="", pattern=r"^(backbone-[0-9a-f]{20})?$")
    """The name of the folder that holds the backbone's copy."""
    files: dict[InnerPath, str] = {}
    """The SHA-256 of each file of the state and the backbone. Format 1 has none."""

    def labels(self, task: str, kind: Kind) -> list[str]:
        """Return a task's intents or its slot types, or nothing if the model lacks that kind."""
        if self.target == "both" and kind == "slots":
            return self.tasks[task].slot_types
        return self.tasks[task].labels if self.target in (kind, "both") else []

    def spellings(self, kind: Kind) -> dict[str, str]:
        """Map case-folded labels to the model's spelling. Ambiguous ones are left out."""
        known = {label for task in self.tasks for label in self.labels(task, kind)}
        counts = Counter(label.casefold() for label in known)
        return {label.casefold(): label for label in known if counts[label.casefold()] == 1}

    def task_named(self, name: str) -> str | None:
        """Return the model's name for a task, ignoring letter case if need be, or None."""
        alike = (task for task in self.tasks if task.casefold() == name.casefold())
        return name if name in self.tasks else next(alike, None)

    def require_task(self, name: str) -> str:
        """Return the model's name for a task. Raises `InputError` if it has no such task."""
        if (found := self.task_named(name)) is None:
            raise unknown("task", name, self.tasks)
        return found
