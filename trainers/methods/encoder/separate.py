"""The base class of the methods that train a separate model for each task."""

import json
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from trainers.hashing import digest
from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.base import EncoderMethod, EncoderSettings
from trainers.methods.lesson import Lesson
from trainers.methods.shared import train_once
from trainers.store.cache import Tensors
from trainers.store.state import State

DATA = "state/data"
"""The key under which a cached model's JSON data is stored, as a tensor of bytes."""


class SeparateModels(EncoderMethod):
    """Trains a new instance of `learner` for each task, so nothing is forgotten or shared."""

    learner: ClassVar[type[EncoderMethod]]
    isolated = True
    ignores_order = True

    def __init__(self, settings: EncoderSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.models: dict[str, EncoderMethod] = {}

    def fit(self, lesson: Lesson) -> None:
        """Train the task's model, or load it from the cache if another task order trained it."""
        model = self.models[lesson.name] = self.learner(self.settings, self.context)

        def train(task_lesson: Lesson) -> Tensors:
            model.learn(task_lesson)
            state = model.state()
            return state.tensors | {DATA: torch.tensor(list(json.dumps(state.data).encode()))}

        key = self.task_key(lesson)
        tensors = train_once(self.context.cache, key, lesson, train)
        data = json.loads(bytes(tensors.pop(DATA).tolist()))
        model.restore(State(tensors, data))
        model.feature_keys[lesson.name] = key

    def embed(self, texts: Sequence[str], task: str) -> Tensor:
        return self.models[task].embed(texts, task)

    def scores(self, texts: Sequence[str], task: str) -> Tensor:
        return self.models[task].scores(texts, task)

    def state(self) -> State:
        state = super().state()
        for task, model in self.models.items():
            model_state, prefix = model.state(), digest(task)
            state.data[prefix] = model_state.data
            state.tensors |= {prefix + key: tensor for key, tensor in model_state.tensors.items()}
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        for task in self.intents:
            prefix = digest(task)
            keys = [key for key in state.tensors if key.startswith(prefix)]
            tensors = {key.removeprefix(prefix): state.tensors[key] for key in keys}
            self.models[task] = self.learner(self.settings, self.context)
            self.models[task].restore(State(tensors, state.data[prefix]))

    def footprint(self) -> Footprint:
        each = [model.footprint() for model in self.models.values()]
        return Footprint(
            max((one.trainable_parameters for one in each), default=0),
            sum(one.stored_parameters for one in each),
            sum(one.stored_examples for one in each),
        )
