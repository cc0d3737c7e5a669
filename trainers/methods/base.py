"""The interface of a continual-learning method.

The stream, which calls it, takes care of task boundaries, scoring and checkpoints.
"""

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
from trainers.training import seeded, size, trainable


class MethodSettings(Options):
    """The settings that every method has. A method's own settings extend this class."""

    backbone: str
    """The name of a model on the Hugging Face Hub, or a local folder."""
    variant_rows: int | None = Field(None, ge=1)
    """Rows of each task that are used for the extra scores, such as the score without the task's
    name. If unset, all rows are used."""

    def unused(self) -> dict[str, str]:
        """Map each setting that has no effect under these values to the condition it needs."""
        return {}

    def values_of(self, part: type["MethodSettings"]) -> dict[str, Any]:
        """The values of the fields that the class `part` adds to `MethodSettings`.

        They serve as a cache key for work that depends on no other setting.
        """
        return self.model_dump(include=set(part.model_fields) - set(MethodSettings.model_fields))


@dataclass(frozen=True)
class Context:
    """What a method is given besides its settings: the backbone, seed, device and so on."""

    backbone: Backbone
    seed: int = 0
    target: Target = "intent"
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    cache: Cache = field(default_factory=Cache)
    dtype: torch.dtype = torch.float32
    """The precision of the backbone's matrix products."""
    protocol: ProtocolName = "task"
    """Under `class` and `domain`, labels with the same name in different tasks are one intent."""


class Footprint(NamedTuple):
    """How much a method trains and stores."""

    trainable_parameters: int
    """The number of parameters that change while one task is learned."""
    stored_parameters: int
    """The number of parameters in the whole model, including the backbone."""
    stored_examples: int = 0
    """The number of training rows kept, as text or in a form that gives the text back."""


Predictor = Callable[[Sequence[str], str], list[Prediction]]


class Method(ABC):
    """An algorithm that learns tasks one after another.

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
    ignores_order: ClassVar[bool] = False
    """Whether its final scores, with the task given, are the same in every task order."""
    isolated: ClassVar[bool] = False
    """Whether learning a task leaves all other tasks' predictions unchanged, given their names."""
    needs_task: ClassVar[bool] = False
    """Whether it can classify only when the task is given."""
    learns_at_end: ClassVar[bool] = False
    """Whether it can predict only after the final lesson."""
    row_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of `state().data` that hold training rows and are not needed for prediction."""
    search_space: ClassVar[dict[str, Any] | None] = None
    """The space that `study --tune` searches, in the format of `search` in a search-space file."""
    multilingual_backbone: ClassVar[str | None] = None
    """The backbone that replaces an English one when the text is in another language."""
    small_intent_power: ClassVar[float] = 0.25
    """How strongly to correct the confidence in intents with few rows. See `calibration`."""

    curve_points = 1
    """The number of dev evaluations in each task. Above 1, `predict` runs between training
    steps."""

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context

    @classmethod  # noqa: B027
    def check(cls, settings: Any, backbone: Backbone) -> None:
        """Raise `InputError` if the settings and backbone are incompatible, before any work."""

    @abstractmethod
    def learn(self, lesson: Lesson) -> None:
        """Learn one more task."""

    @abstractmethod
    def predict(self, texts: Sequence[str], task: str) -> list[Prediction]:
        """Predict as the papers' evaluation does, with the task given."""

    @abstractmethod
    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]:
        """Predict for users, with known labels only and a confidence.

        If `task` is None, the method infers it.
        """

    @abstractmethod
    def state(self) -> State:
        """Return all that a new instance needs to predict and continue learning identically."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Load a saved state into a new instance."""

    @abstractmethod
    def footprint(self) -> Footprint:
        """Count the parameters that the method trains and stores, and the rows that it keeps."""

    def classify(self, texts: Sequence[str]) -> list[str | None]:
        """Predict each text's intent among all learned intents, with no task given."""
        return [prediction.intent for prediction in self.serve(texts, None)]

    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]:
        """Return each text's `count` best intents, for `predict --top-k`."""
        raise InputError(f"{self.name} gives one answer, and cannot rank intents.")

    def variants(self) -> dict[str, Predictor]:
        """Other ways to predict, by name. The final model is also scored with each of them."""
        return {}

    def embed(self, texts: Sequence[str], task: str) -> torch.Tensor | None:
        """Return the features by which the texts are classified, or None if there are none."""
        return None

    def kept_rows(self) -> dict[str, Rows]:
        """The training rows that it still holds, by task."""
        return {}

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        """Whether each text is truncated before the model reads it."""
        return [False] * len(texts)

    def enable_emoji_spelling(self, texts: Sequence[str]) -> bool:
        """Start spelling out emoji as words if the texts have any, and return whether it did.

        Only models saved in format 1 do not already spell them out.
        """
        return False

    def task_key(self, lesson: Lesson) -> str:
        """A cache key for a model that is trained on this lesson alone."""
        settings = self.settings.model_dump(mode="json")
        return digest(self.name, settings, self.context.seed, lesson.name, lesson.train)

    def rng(self, task: str, purpose: str) -> np.random.Generator:
        """A random generator that depends only on the seed, the task's name and the purpose."""
        return derive_rng(self.context.seed, task, purpose)


class TorchMethod(Method):
    """A method that keeps its torch modules in `parts`, where they are saved and counted."""

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.parts = torch.nn.ModuleDict()

    def state(self) -> State:
        state = State()
        state.put("parts", self.parts)
        return state

    def restore(self, state: State) -> None:
        """Load `parts`. A subclass that adds parts while it learns must add them again first."""
        state.fill("parts", self.parts)

    def footprint(self) -> Footprint:
        return Footprint(size(trainable(self.parts)), size(self.parts.parameters()))


def initialise(kind: type[Method], settings: MethodSettings, context: Context) -> Method:
    """Build an untrained method, whose initial weights depend only on the seed."""
    with seeded(context.seed, "", "initialisation"):
        return kind(settings, context)


def give_lesson(method: Method, lesson: Lesson) -> dict[str, list[tuple[int, float]]]:
    """Train the method on a lesson under the task's seed, and return the logged curves.

    Raises `DivergedError` if a logged value is not finite.
    """
    with seeded(method.context.seed, lesson.name, "learning"):
        method.learn(lesson)
    return lesson.history()
