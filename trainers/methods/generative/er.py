"""ER, experience replay (Rolnick et al. 2019)."""

import math
from collections.abc import Sequence

from pydantic import Field

from trainers.data.task import Example, Rows
from trainers.hashing import derive_seed
from trainers.methods.base import Context, Footprint
from trainers.methods.generative.base import GenerativeMethod
from trainers.methods.generative.prompts import Row
from trainers.methods.generative.settings import TuningSettings
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.store.state import State, rows_from_json
from trainers.training import sample


class ERSettings(TuningSettings):
    memory_size: int = Field(1000, ge=0)
    """The number of real rows that are kept, for all tasks together."""
    replay_ratio: float = Field(1.0, ge=0, le=10)
    """The number of rows from the memory that are added to a batch for each new row."""


@register
class ER(GenerativeMethod):
    """Keep a uniform sample of all rows seen, and mix some of it into every batch."""

    name = "er"
    source = "Rolnick et al. 2019"
    stores = "the model, and a fixed number of real rows"
    Settings = ERSettings
    settings: ERSettings
    row_keys = ("memory",)

    def __init__(self, settings: ERSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.memory: list[tuple[str, Example]] = []
        """The stored examples, each with its task's name."""

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        """Train on the task, then update the memory by reservoir sampling.

        Each row has a fixed random priority, and the rows that come first by priority are kept.
        """
        self.train(lesson, rows)
        seen = dict.fromkeys([*self.memory, *((lesson.name, row) for row in lesson.train)])
        seed = self.context.seed
        ranked = sorted(seen, key=lambda pair: derive_seed(seed, pair[0], f"rank {pair[1].text}"))
        self.memory = ranked[: self.settings.memory_size]

    def batches(self, lesson: Lesson, rows: Sequence[Row]) -> list[list[Row]]:
        prompts = {task: self.prompt(task) for task in self.learned}
        old = [prompts[task].rows([example])[0] for task, example in self.memory]
        ratio, rng = self.settings.replay_ratio, self.rng(lesson.name, "replay")
        return [
            batch + sample(old, math.ceil(ratio * len(batch)), rng)
            for batch in super().batches(lesson, rows)
        ]

    def kept_rows(self) -> dict[str, Rows]:
        return {t: tuple(row for task, row in self.memory if task == t) for t in self.learned}

    def state(self) -> State:
        state = super().state()
        state.data["memory"] = self.memory
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        self.memory = [(task, rows_from_json([row])[0]) for task, row in state.data["memory"]]

    def footprint(self) -> Footprint:
        return super().footprint()._replace(stored_examples=len(self.memory))
