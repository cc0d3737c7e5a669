"""Multi-task training, the upper bound of the generative methods."""

from trainers.data.task import Rows
from trainers.methods.base import Context, Footprint
from trainers.methods.generative.base import GenerativeMethod
from trainers.methods.generative.prompts import Row
from trainers.methods.generative.settings import TuningSettings
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.store.state import State, rows_from_json


@register
class Multi(GenerativeMethod):
    """Joint training: wait for the last task, then train on all of them mixed."""

    name = "multi"
    source = "Zeng et al., DCL, section 4.2"
    stores = "the model, and every row until it has trained"
    learns_at_end = True

    def __init__(self, settings: TuningSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.curve_points = 1
        self.waiting: dict[str, Rows] = {}
        """The rows of each task, kept until the last task arrives."""
        self.examples = 0

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        self.waiting[lesson.name] = lesson.train
        self.examples += len(rows)
        if lesson.final:
            tasks = sorted(self.waiting)
            mixed = [row for task in tasks for row in self.prompt(task).rows(self.waiting[task])]
            self.train(lesson, mixed)
            self.waiting = {}

    def state(self) -> State:
        # No weight changes before the last task, so none is saved until then.
        state = State() if self.waiting else super().state()
        state.data = super().state().data | {"waiting": self.waiting, "examples": self.examples}
        return state

    def restore(self, state: State) -> None:
        self.waiting = {task: rows_from_json(rows) for task, rows in state.data["waiting"].items()}
        self.examples = state.data["examples"]
        super().restore(State(state.tensors or super().state().tensors, state.data))

    def footprint(self) -> Footprint:
        return super().footprint()._replace(stored_examples=self.examples)
