"""What a method must supply. Task boundaries, scoring and checkpoints are the stream's job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field

from trainers.answering.answers import Prediction as Prediction
from trainers.answering.answers import Ranked
from trainers.data.task import Rows, Target
from trainers.errors import InputError
from trainers.hashing import derive_rng, digest
from trainers.methods.lesson import Lesson
from trainers.models.backbone import Backbone
from trainers.options import Options, ProtocolName
from trainers.store.cache import Cache
from trainers.store.state import State
from trainers.training import seeded


class MethodSettings(Options):
    backbone: str
    """A Hugging Face model's name, or a folder."""
    variant_rows: int | None = Field(None, ge=1)
    """Rows of each task for the further scores, such as that without its name. Unset: all."""

    def unused(self) -> dict[str, str]:
        """The settings that these values leave without effect, each with what it would need."""
        return {}

    def values_of(self, part: type["MethodSettings"]) -> dict[str, Any]:
        """The values that a base class adds, for the key of work that depends on those alone."""
        return self.model_dump(include=set(part.model_fields) - set(MethodSettings.model_fields))


@dataclass(frozen=True)
class Context:
    """Where a method runs."""

    backbone: Backbone
    seed: int = 0
    target: Target = "intent"
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    cache: Cache = field(default_factory=Cache)
    dtype: torch.dtype = torch.float32
    """Of the backbone's matrix products."""
    protocol: ProtocolName = "task"
    """Under `class` and `domain`, labels of one name are one intent, whatever their tasks."""


class Footprint(NamedTuple):
    trainable_parameters: int
    """Changed while learning one task."""
    stored_parameters: int
    """In the whole model, with the backbone."""
    stored_examples: int = 0
    """Training rows kept, as text or in a form that gives the text back."""


Predictor = Callable[[Sequence[str], str], list[Prediction]]


class Method(ABC):
    """A way to learn tasks one after another.

    All randomness must come from `rng`, or from torch's generator, which is seeded before the
    method is built and before each task. No prediction may depend on the rest of its batch.
    """

    name: ClassVar[str]
    family: ClassVar[str]
    source: ClassVar[str]
    """The paper that it comes from."""
    stores: ClassVar[str]
    """What it keeps from task to task, in a few words."""
    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    targets: ClassVar[tuple[Target, ...]] = ("intent",)
    isolated: ClassVar[bool] = False
    """Learning a task never changes the predictions on another whose name is given."""
    needs_task: ClassVar[bool] = False
    """It cannot classify unless the task is given."""
    learns_at_end: ClassVar[bool] = False
    """It cannot predict until the final lesson."""
    row_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of its state's data that hold training rows, and that answering does not need."""
    search_space: ClassVar[dict[str, Any] | None] = None
    """What `study --tune` searches, as under `search` in a space's file."""
    multilingual_backbone: ClassVar[str | None] = None
    """What it takes in place of an English backbone, for text in another language."""
    small_intent_power: ClassVar[float] = 0.25
    """How fast the log of its confidence falls with an intent's rows: see `calibration`."""

    curve_points = 1
    """Dev evaluations in each task. Above 1, `predict` is called between training steps."""

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context

    @classmethod  # noqa: B027
    def check(cls, settings: Any, backbone: Backbone) -> None:
        """Raise `InputError` if these cannot work together. Called before anything starts."""

    @abstractmethod
    def learn(self, lesson: Lesson) -> None:
        """Learn one more task."""

    @abstractmethod
    def predict(self, texts: Sequence[str], task: str) -> list[Prediction]:
        """Predict by the papers' protocol, in which the task is given."""

    @abstractmethod
    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]:
        """Predict for users: known labels only, with a confidence, finding the task if need be."""

    @abstractmethod
    def state(self) -> State:
        """All that a new instance needs in order to predict alike and to go on learning alike."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take up a state in a new instance."""

    @abstractmethod
    def footprint(self) -> Footprint: ...

    def classify(self, texts: Sequence[str]) -> list[str | None]:
        """Each text's intent among all that it has learned, with no task given."""
        return [prediction.intent for prediction in self.serve(texts, None)]

    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]:
        """Each text's best intents, for `predict --top-k`."""
        raise InputError(f"{self.name} gives one answer, and cannot rank intents.")

    def variants(self) -> dict[str, Predictor]:
        """Other protocols, by name, under which the final model is scored as well."""
        return {}

    def embed(self, texts: Sequence[str], task: str) -> torch.Tensor | None:
        """The features that it classifies by, if it has any."""
        return None

    def kept_rows(self) -> dict[str, Rows]:
        """The training rows that it still holds, by task."""
        return {}

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        """Whether it leaves the end of each text unread."""
        return [False] * len(texts)

    def start_reading_emoji(self, texts: Sequence[str]) -> bool:
        """A model of format 1 may read all emoji alike. True if it stops now, for these texts."""
        return False

    def task_key(self, lesson: Lesson) -> str:
        """For the cache: all that decides what it learns from this lesson alone."""
        settings = self.settings.model_dump(mode="json")
        return digest(self.name, settings, self.context.seed, lesson.name, lesson.train)

    def rng(self, task: str, purpose: str) -> np.random.Generator:
        return derive_rng(self.context.seed, task, purpose)


def initialise(kind: type[Method], settings: MethodSettings, context: Context) -> Method:
    """A method that has learned nothing, with weights that depend on the seed alone."""
    with seeded(context.seed, "", "initialisation"):
        return kind(settings, context)


def give_lesson(method: Method, lesson: Lesson) -> dict[str, list[tuple[int, float]]]:
    """Have it learn under the task's seed, and return what it logged. Raises if it diverged."""
    with seeded(method.context.seed, lesson.name, "learning"):
        method.learn(lesson)
    return lesson.history()
