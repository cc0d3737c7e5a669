"""S-PLE, the single PLE (PLE, section 4.3): each task has its own teacher as its model."""

from collections.abc import Sequence

from torch import Tensor

from trainers.hashing import digest
from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.ple import train_alone
from trainers.methods.encoder.ple_settings import TeacherSettings
from trainers.methods.encoder.prototypes import PrototypeMethod, class_means
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.methods.shared import train_once
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.store.state import State


@register
class SinglePLE(PrototypeMethod):
    """A new prefix and adapter for each task, on one frozen backbone."""

    name = "s-ple"
    source = "Li et al. 2022 (PLE)"
    stores = "a prefix and adapter for each task; a mean for each intent"
    Settings = TeacherSettings
    settings: TeacherSettings
    isolated = True
    ignores_order = True
    features_by_task = True

    def __init__(self, settings: TeacherSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.modules: dict[str, PrefixAdapter] = {}

    def add_modules(self, task: str) -> PrefixAdapter:
        shape = self.settings.prefix_length, self.settings.adapter_rank
        self.modules[task] = self.parts[digest(task)] = self.encoder.new_modules(*shape)
        return self.modules[task]

    def fit(self, lesson: Lesson) -> None:
        """Streams in other orders take the modules, and their features, from the cache."""
        key = self.feature_keys[lesson.name] = self.task_key(lesson)
        trained = train_once(
            self.context.cache, key, lesson, lambda own: train_alone(self, own).state_dict()
        )
        self.add_modules(lesson.name).load_state_dict(trained)
        features = self.embed([row.text for row in lesson.train], lesson.name)
        self.prototypes[lesson.name] = class_means(features, lesson.train)

    def encode(self, texts: Sequence[str], task: str) -> Tensor:
        return self.encoder.embed(texts, self.modules[task])

    def restore(self, state: State) -> None:
        for task in state.data["intents"]:
            self.add_modules(task)
        super().restore(state)

    def footprint(self) -> Footprint:
        trained, stored, examples = super().footprint()
        return Footprint(trained // max(1, len(self.modules)), stored, examples)
