"""What `everlearn.json` says of a model folder."""

import os
from collections import Counter
from typing import Annotated, Any

from pydantic import BaseModel, Field

from trainers.data.task import Kind, Target
from trainers.errors import unknown
from trainers.options import Precision, ProtocolName
from trainers.store.formats import FORMAT

MANIFEST = "everlearn.json"
PACKED = "everlearn-packed.json"
"""What a packed model has in its place."""
Location = str | os.PathLike[str]
DIGITS = 4
"""Of confidences and thresholds. Later digits depend on the rest of the batch."""
InnerPath = Annotated[str, Field(pattern=r"^(\w[\w.-]*/)*\w[\w.-]*$")]


class Learned(BaseModel):
    """One task of a model."""

    labels: list[str]
    """Its intents; in a model of slots alone, its slot types."""
    slot_types: list[str] = []
    """In a model of both."""
    threshold: float
    """The confidence below which an utterance is out of its scope."""
    exponents: dict[str, Annotated[float, Field(gt=0, le=1)]] = {}
    """The power to which the confidence in each of its small intents is raised."""


class Manifest(BaseModel):
    format: int = FORMAT
    method: str
    plugin: str | None = Field(default=None, pattern=r"^[0-9a-f]{20}$")
    """The digest of the method's source, if that is a user's."""
    target: Target
    settings: dict[str, Any]
    revision: str
    """Of the backbone."""
    seed: int = 0
    precision: Precision = "float32"
    """That it last learned in. It answers in float32, and so alike on every machine."""
    protocol: ProtocolName = "task"
    """That of the stream that it was exported from."""
    preset: str | None = None
    chosen: list[str] | None = None
    """The settings that the user gave, which outlast a preset. None if that is not known."""
    stream: str | None = None
    """The key of the stream that it was exported from, until it is changed."""
    answers_only: bool = False
    """The training rows were left out of its state, so it cannot learn."""
    tasks: dict[str, Learned] = {}
    state: str = Field(default="", pattern=r"^(state-[0-9a-f]{20})?$")
    backbone: str = Field(default="", pattern=r"^(backbone-[0-9a-f]{20})?$")
    files: dict[InnerPath, str] = {}
    """The SHA-256 of each file of the state and the backbone. Format 1 has none."""

    def labels(self, task: str, kind: Kind) -> list[str]:
        """A task's intents or its slot types, whatever the target."""
        if self.target == "both" and kind == "slots":
            return self.tasks[task].slot_types
        return self.tasks[task].labels if self.target in (kind, "both") else []

    def spellings(self, kind: Kind) -> dict[str, str]:
        """Labels by their lower case, but for those that differ in nothing else."""
        known = {label for task in self.tasks for label in self.labels(task, kind)}
        counts = Counter(label.casefold() for label in known)
        return {label.casefold(): label for label in known if counts[label.casefold()] == 1}

    def task_named(self, name: str) -> str | None:
        """The task of that name, if need be in another letter case."""
        alike = (task for task in self.tasks if task.casefold() == name.casefold())
        return name if name in self.tasks else next(alike, None)

    def require_task(self, name: str) -> str:
        if (found := self.task_named(name)) is None:
            raise unknown("task", name, self.tasks)
        return found
