"""The base class of AdapterCL, HAT and CTR."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from torch import nn

from trainers.methods.base import Context, Footprint
from trainers.methods.generative.base import GenerativeMethod
from trainers.methods.generative.prompts import Row
from trainers.methods.generative.settings import GenerativeSettings
from trainers.methods.lesson import Lesson
from trainers.store.state import State
from trainers.training import size


class GrowingMethod(GenerativeMethod):
    """Keeps the language model frozen, and adds trainable modules for each new task."""

    def __init__(self, settings: GenerativeSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.numbers: dict[str, int] = {}
        """Each task's index in the lists of per-task modules."""

    @abstractmethod
    def add_task(self) -> None:
        """Add the parts for one more task."""

    @abstractmethod
    def task_parameters(self, task_index: int) -> list[nn.Parameter]:
        """The parameters that are trained for the task with this index."""

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        if lesson.name not in self.numbers:
            self.numbers[lesson.name] = len(self.numbers)
            self.add_task()
        self.train(lesson, rows)

    def trained_parameters(self, task: str) -> Iterable[Any]:
        return self.task_parameters(self.numbers[task])

    def state(self) -> State:
        state = super().state()
        state.data["numbers"] = self.numbers
        return state

    def restore(self, state: State) -> None:
        self.numbers = dict(state.data["numbers"])
        for _ in self.numbers:
            self.add_task()
        super().restore(state)

    def footprint(self) -> Footprint:
        latest = self.task_parameters(len(self.numbers) - 1) if self.numbers else []
        return super().footprint()._replace(trainable_parameters=size(latest))
