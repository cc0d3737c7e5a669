"""`modular`, Everlearn's own method.

The encoder is frozen. Each task gets an adapter, two kernel heads (on adapted and on frozen
features) and, for slots, a tagger. One router finds the task when none is given. This file trains
them, and `answering/experts.py` predicts with them.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import torch
from pydantic import Field
from torch import Tensor

from trainers.answering.answers import Ranked
from trainers.answering.experts import TAGGER_PARTS, Expert, Experts
from trainers.answering.spans import Tagger
from trainers.data.annotations import deduplicate, renamed
from trainers.data.near_duplicates import near_duplicate_groups
from trainers.data.targets import classes_of
from trainers.data.task import Example, Kind, Rows, by_intent
from trainers.hashing import digest
from trainers.methods.abilities import Confidences
from trainers.methods.base import Context, Footprint, Prediction
from trainers.methods.encoder.base import EncoderMethod
from trainers.methods.encoder.modular.adapting import AdapterSettings, train_adapter
from trainers.methods.encoder.modular.kernel import KernelFit
from trainers.methods.encoder.modular.label_names import name_examples
from trainers.methods.encoder.modular.reader import Reader
from trainers.methods.encoder.modular.tagging import TaggerSettings, train_tagger
from trainers.methods.encoder.prototypes import intent_numbers
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.methods.shared import train_once
from trainers.models.packing import to_device
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter, average
from trainers.store.state import State, rows_from_json
from trainers.training import sample, seeded, size

FITTED_TASKS = 32
"""Up to this many tasks, the router is fitted once to all tasks, which is slightly more accurate.
With more, that fit would cost more than learning a task, so the router is fitted locally for each
utterance."""
CALIBRATION_ROWS = 2000
CALIBRATION_GROUP = 1024
"""The most near duplicates that are left out together."""


class ModularSettings(AdapterSettings, TaggerSettings):
    label_names: bool = True
    """Use each intent's name as one more example of it."""
    sharpness: float = Field(2.0, ge=0.5, le=50)
    """The heads' kernel is exp(sharpness * (cosine - 1))."""
    ridge: float = Field(0.03, ge=1e-3)
    """The ridge penalty of the kernel heads."""


@register
class Modular(EncoderMethod):
    """Adapters, kernel heads and a tagger for each task. Without the task, a router finds it."""

    name = "modular"
    source = "Everlearn"
    stores = "adapters and heads for each task; every training row"
    Settings = ModularSettings
    settings: ModularSettings
    targets = ("intent", "slots", "both")
    isolated = True
    ignores_order = True
    row_keys = ("rows",)
    small_intent_power = 0.5

    def __init__(self, settings: ModularSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.rows: dict[str, Rows] = {}
        self.read = Reader(self.encoder)
        self.experts = Experts(self.read, context.target, settings.sharpness, settings.ridge)

    # Learning

    def fit(self, lesson: Lesson) -> None:
        """Train the task's adapter, heads and tagger.

        A task that was learned before is replaced, so to extend it, include `kept_rows()[task]` in
        the lesson.
        """
        task, target = lesson.name, self.context.target
        self.rows[task] = deduplicate(lesson.train, target)
        rows = self._head_rows(task)
        self.intents[task], texts = list(by_intent(rows)), [row.text for row in rows]
        adapted = None
        if target != "slots":
            adapter = self.read.for_intents[task] = self._train_adapter(lesson, rows)
            adapted = self._fit_kernel(self.read.features(texts, adapter), rows).head()
        frozen = self._fit_kernel(self.read.features(texts), rows).head()
        self.experts.tasks[task] = Expert(
            self.intents[task], frozen, adapted, self._train_tagger(lesson)
        )
        self._rebuild_shared(fit_router=lesson.final)

    def held_out_confidences(self, task: str) -> Confidences:
        """The confidence in training rows, each from a head fitted without its near duplicates.

        Leaving out a group that makes up a whole intent would make that intent unknown. Such groups
        are therefore used only if there are no others.
        """
        real, rng = self._head_rows(task, names=False), self.rng(task, "calibration")
        rows, groups = self._head_rows(task), near_duplicate_groups(real)
        sizes = Counter(real[group[0]].intent for group in groups)
        groups = [group for group in groups if sizes[real[group[0]].intent] > 1] or groups
        held = [sample(g, CALIBRATION_GROUP, rng) for g in sample(groups, CALIBRATION_ROWS, rng)]
        fit = self._fit_kernel(self.read.features([row.text for row in rows]), rows)
        return [
            (real[g[0]].intent, y) for g, y in zip(held, fit.left_out(held).tolist(), strict=True)
        ]

    def kept_rows(self) -> dict[str, Rows]:
        return dict(self.rows)

    def rename(self, task: str, names: Mapping[str, str], kind: Kind) -> None:
        self.rows[task], expert = renamed(self.rows[task], names, kind), self.experts.tasks[task]
        if kind == "intent":
            self.intents[task] = [names.get(name, name) for name in self.intents[task]]
            self.experts.tasks[task] = expert._replace(intents=self.intents[task])
            self._fit_merged_head()
        elif tagger := expert.tagger:
            tagger = replace(tagger, types=[names.get(name, name) for name in tagger.types])
            self.experts.tasks[task] = expert._replace(tagger=tagger)

    def forget(self, task: str) -> None:
        adapters = self.read.for_intents, self.read.for_slots
        for kept in self.intents, self.sizes, self.rows, self.experts.tasks, *adapters:
            kept.pop(task, None)
        self._rebuild_shared()

    def _head_rows(self, task: str, names: bool = True) -> Rows:
        """The rows that a task's kernel heads are fitted to, with label names if `names` is set.

        If the target is slots alone, all rows form one class.
        """
        if self.context.target == "slots":
            return tuple(dict.fromkeys(Example(row.text) for row in self.rows[task]))
        rows = (
            self.rows[task]
            if self.context.target == "intent"
            else deduplicate(self.rows[task], "intent")
        )
        return rows + (
            name_examples(by_intent(rows)) if names and self.settings.label_names else ()
        )

    def _train_adapter(self, lesson: Lesson, rows: Rows) -> PrefixAdapter:
        """Train the task's intent adapter, or load it from the cache.

        Except under the `task` protocol, it also learns to separate this task's intents from the
        other tasks'.
        """
        others = [] if self.context.protocol == "task" else self.rows.keys() - {lesson.name}
        parts = [rows, *map(self._head_rows, sorted(others))]
        other_rows = tuple(chain(*parts[1:]))
        if not self.settings.effort or len(by_intent(rows + other_rows)) < 2:
            return NO_MODULES
        settings, seed = self.settings, self.context.seed
        with seeded(seed, lesson.name, "adapter"):
            adapter = self.encoder.new_modules(0, settings.adapter_rank)

            def train(task_lesson: Lesson) -> dict[str, Tensor]:
                frozen = torch.cat([self.read.features([r.text for r in part]) for part in parts])
                rng = self.rng(lesson.name, "episodes")
                train_adapter(
                    adapter, self.encoder, rows, frozen, settings, task_lesson, rng, other_rows
                )
                return adapter.state_dict()

            key = ("adapter", settings.values_of(AdapterSettings), seed, lesson.name, parts)
            trained = train_once(self.context.cache, key, lesson, train)
        adapter.load_state_dict(trained)
        return adapter

    def _train_tagger(self, lesson: Lesson) -> Tagger | None:
        """Train or load the task's tagger and slot adapter. Return None if it has no slots."""
        rows = deduplicate(self.rows[lesson.name], "slots")
        settings, seed = self.settings, self.context.seed
        self.read.for_slots.pop(lesson.name, None)
        if not (types := sorted(classes_of(rows, "slots"))):
            return None
        with seeded(seed, lesson.name, "tagger"):
            adapter = self.encoder.new_modules(0, settings.tagger_rank)

            def train(task_lesson: Lesson) -> dict[str, Tensor]:
                rng = self.rng(lesson.name, "tagging")
                head = train_tagger(adapter, self.read, rows, types, settings, task_lesson, rng)
                return adapter.state_dict() | head

            key = ("tagger", settings.values_of(TaggerSettings), seed, lesson.name, rows)
            trained = train_once(self.context.cache, key, lesson, train)
        head = {name: trained.pop(name).cpu().numpy() for name in TAGGER_PARTS}
        adapter.load_state_dict(trained)
        self.read.for_slots[lesson.name] = adapter
        return Tagger(types, **head)

    def _fit_kernel(self, features: Tensor, rows: Rows) -> KernelFit:
        labels = to_device(intent_numbers(rows), features.device)
        return KernelFit(features, labels, self.settings.sharpness, self.settings.ridge)

    def _rebuild_shared(self, fit_router: bool = True) -> None:
        """Rebuild the parts that depend on all tasks: the router and the merged head."""
        self.experts.router = None
        if fit_router:
            self._fit_router()
        self._fit_merged_head()

    def _fit_router(self) -> None:
        """Fit the router, unless it is up to date or there are too few or too many tasks."""
        if self.experts.router is None and 1 < len(self.rows) <= FITTED_TASKS:
            features, labels = (
                to_device(part, self.context.device) for part in self.experts.anchors()
            )
            fit = KernelFit(features, labels, self.settings.sharpness, self.settings.ridge)
            self.experts.router = fit.head()

    def _fit_merged_head(self) -> None:
        """Under the `class` and `domain` protocols, fit one head to the intents of all tasks."""
        if self.context.protocol != "task":
            self._average_adapters()
            parts = [self._head_rows(task) for task in sorted(self.rows)]
            features = [self.read.merged_features([row.text for row in part]) for part in parts]
            self.experts.merged = self._fit_kernel(torch.cat(features), tuple(chain(*parts))).head()

    def _average_adapters(self) -> None:
        self.read.mean = average([each for _, each in sorted(self.read.for_intents.items())])

    # Predicting

    def embed(self, texts: Sequence[str], task: str) -> Tensor:
        return self.read.features(texts, self.read.for_intents.get(task, NO_MODULES))

    def scores(self, texts: Sequence[str], task: str) -> Tensor:
        return torch.from_numpy(self.experts.scores(texts, task))

    def predict(self, texts: Sequence[str], task: str) -> list[Prediction]:
        return self.experts.predict(texts, task)

    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]:
        if task is None:
            self._fit_router()
        return self.experts.serve(texts, task)

    def classify(self, texts: Sequence[str]) -> list[str | None]:
        return self.experts.classify(texts)

    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]:
        return self.experts.rank(texts, task, count)

    # Saving

    def state(self) -> State:
        state = super().state()
        state.data |= {"rows": self.rows, "slot_types": self.experts.slot_types()}
        for name, adapters in self._adapters().items():
            state.put(name, adapters)
        arrays = self.experts.arrays()
        state.tensors |= {name: torch.from_numpy(array) for name, array in arrays.items()}
        return state

    def export_parts(self) -> tuple[Reader, Experts, dict[str, PrefixAdapter]]:
        self._fit_router()
        return self.read, self.experts, self._adapters() | {"mean": self.read.mean}

    def _adapters(self) -> dict[str, PrefixAdapter]:
        """All adapters, by the names under which they are saved."""
        kinds = {"adapter": self.read.for_intents, "slot_adapter": self.read.for_slots}
        return {f"{digest(t)}/{k}": each for k, kind in kinds.items() for t, each in kind.items()}

    def restore(self, state: State) -> None:
        super().restore(state)

        def adapter(name: str, rank: int) -> PrefixAdapter:
            if f"{name}/adapters.0.up.weight" not in state.tensors:
                return NO_MODULES
            state.fill(name, modules := self.encoder.new_modules(0, rank))
            return modules

        settings, read, types = self.settings, self.read, state.data.get("slot_types", {})
        for task, rows in state.data["rows"].items():
            self.rows[task] = rows_from_json(rows)
            read.for_intents[task] = adapter(f"{digest(task)}/adapter", settings.adapter_rank)
            if task in types:
                read.for_slots[task] = adapter(f"{digest(task)}/slot_adapter", settings.tagger_rank)
        arrays = {name: tensor.cpu().numpy() for name, tensor in state.tensors.items()}
        self.experts.restore(arrays, self.intents, types)
        if self.experts.merged:
            self._average_adapters()

    def footprint(self) -> Footprint:
        kinds = self.read.for_intents, self.read.for_slots
        trained = (
            sum(size(kind[t].parameters()) for kind in kinds if t in kind) for t in self.rows
        )
        return Footprint(
            max(trained, default=0),
            size(self.encoder.parameters()) + size(self.state().tensors.values()),
            sum(map(len, self.rows.values())),
        )
