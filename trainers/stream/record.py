"""What a stream has done so far. As `record.json`, it is also its checkpoint's manifest."""

import json
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from trainers.data.merging import shared_labels
from trainers.errors import DamagedError
from trainers.store.formats import FORMAT, read_document
from trainers.store.storage import Store
from trainers.stream.metrics import Scores, learning_curve_area, matrix_metrics, mean, mean_scores
from trainers.stream.spec import StreamSpec

Scored = Literal["dev", "test"]

OVERVIEW = "overview.json"
TRAINED = "trained.json"
"""In a stream's folder: the files of the cache that came from training with its settings."""


def stream_folder(store: Store, key: str) -> Store:
    """Where the stream with this key keeps its record and its latest state."""
    return store / "streams" / key


def state_files(folder: Store) -> list[str]:
    """The files in a stream's folder that hold what was learned, at any stage."""
    return [name for name in folder.names() if name.startswith("state-")]


def trained_files(folder: Store) -> set[str]:
    """What a stream's `TRAINED` lists. If that is damaged, the files only stay in the cache."""
    return set(folder.load_if_whole(TRAINED, json.loads) or ())


class Stage(BaseModel):
    """Learning one task, and the evaluation after it."""

    task: str
    dev: dict[str, Scores] = {}
    """For each task seen so far: `score`, and `macro_f1` (intents) or `micro_f1` (slots)."""
    test: dict[str, Scores] = {}
    pooled: dict[Scored, Scores] = {}
    """Under `class`, the same over the rows of all those tasks, which replaces their mean."""
    steps: int = 0
    """Optimiser steps of the model itself, without those of a teacher."""
    seconds: float = 0
    """Spent learning, without waits. Shared work counts, whichever stream did it."""
    reused_seconds: float = 0
    """The part of `seconds` that other streams spent."""
    scoring_seconds: float = 0
    curve: list[tuple[int, float]] = []
    """(Step within this task, mean dev score on the tasks seen so far)."""
    history: dict[str, list[tuple[int, float]]] = {}
    """Losses and weights, as (step, mean since the point before)."""
    notes: Scores = {}
    """The method's own figures, such as Dist-n or the share of pseudo samples rejected."""
    samples: list[dict[str, str]] = []
    """Some pseudo samples: `task`, `text` and `label`."""
    footprint: dict[str, int] = {}
    """`trainable_parameters`, `stored_parameters` and `stored_examples`."""

    def scores(self, split: Scored) -> Scores:
        """Of all tasks so far together."""
        return self.pooled.get(split) or mean_scores(getattr(self, split))

    def score(self, split: Scored) -> float | None:
        return self.scores(split).get("score")


class Features(BaseModel):
    """A sample of a task's features on their leading principal axes."""

    labels: list[str]
    points: list[list[float]]


class FinalEvaluation(BaseModel):
    """What is measured on the final model only. A stream without test scores has no more than what
    an export needs."""

    variants: dict[str, dict[str, Scores]] = {}
    """Scores by task under other protocols: `task_free`, `task_given`, `constrained`."""
    confusions: dict[str, list[tuple[str, str, int]]] = {}
    """Each task's commonest (gold, predicted, count) mistakes."""
    features: dict[str, Features] = {}
    thresholds: dict[str, float] = {}
    """The confidence below which an utterance is out of each task's scope. Always from dev."""
    exponents: dict[str, dict[str, float]] = {}
    """The power to which the confidence in each task's small intents is raised."""
    labels: dict[str, list[str]] = {}
    """Each task's intents; for slots alone, its slot types."""
    slot_types: dict[str, list[str]] = {}
    """For both."""


class Overview(BaseModel):
    """What a list of thousands of streams shows of each. Its record has all of it too."""

    method: str
    order: tuple[str, ...]
    seed: int
    settings: dict[str, Any]
    done: int
    """Tasks learned."""
    dev: dict[str, int | float | None]
    test: dict[str, int | float | None]

    @property
    def finished(self) -> bool:
        return self.done == len(self.order)

    @property
    def seconds(self) -> float:
        return (self.dev["training_seconds"] or 0) + (self.dev["scoring_seconds"] or 0)


class Record(BaseModel):
    format: int = FORMAT
    spec: StreamSpec
    key: str = Field(default_factory=lambda given: given["spec"].key)
    """What the stream is filed under. `spec.key` changes when a later version adds a field."""
    device: str = "cpu"
    plugin: str | None = None
    """The digest of the method's source, if that is a user's."""
    pooling_only: bool = False
    """It ran without its backbone's prompt and dense layers, as format 1 did."""
    stages: list[Stage] = []
    closing: FinalEvaluation = FinalEvaluation()
    state_sizes: dict[str, int] = {}
    """The bytes in each file of the state after the last stage. Format 1 has none."""
    state_digests: dict[str, str] = {}
    """The SHA-256 of each of those files."""

    @classmethod
    def read(cls, store: Store) -> "Record | None":
        """None if the folder has no record. Raises `DamagedError` if it cannot be read."""
        return store.load(
            "record.json",
            lambda data: cls.model_validate(read_document(data, "record", store.root)),
        )

    def write(self, store: Store) -> None:
        store.delete(OVERVIEW)
        store.write("record.json", self.model_dump_json().encode())
        if self.finished:
            store.write(OVERVIEW, self.overview().model_dump_json().encode())

    def overview(self) -> "Overview":
        spec = self.spec
        return Overview(
            **spec.model_dump(include={"method", "order", "seed", "settings"}),
            done=len(self.stages),
            dev=self.metrics("dev"),
            test=self.metrics("test") if spec.test else {},
        )

    @property
    def finished(self) -> bool:
        return len(self.stages) == len(self.spec.order)

    @property
    def state_name(self) -> str:
        """The name under which the method's state after the last stage is saved."""
        return f"state-{len(self.stages)}"

    def has_state(self, folder: Store) -> bool:
        """Whether that state is still there: a sweep deletes those of streams that lose.

        Raises `DamagedError` if one of its files is cut short.
        """
        sizes = folder.sizes()
        for name, size in self.state_sizes.items():
            if sizes.get(name, size) != size:
                raise DamagedError(
                    f"{folder.path(name)} is damaged. Its run's command trains it again."
                )
        last = [f"{self.state_name}.{kind}" for kind in ("json", "safetensors")]
        return all(name in sizes for name in (*last, *self.state_sizes))

    @property
    def curve(self) -> list[tuple[int, float]]:
        """The learning curve of the whole stream, on dev."""
        points, before = [], 0
        for stage in self.stages:
            points += [(before + step, score) for step, score in stage.curve]
            before += stage.steps
        return points

    @property
    def merged_labels(self) -> int:
        """How many labels of several tasks counted as one intent each."""
        given = self.spec.protocol == "task"
        return 0 if given else len(shared_labels(self.closing.labels.values()))

    def matrix(self, split: Scored) -> list[list[float | None]]:
        """Row i is after task i; None where not evaluated."""
        return [
            [getattr(stage, split).get(task, {}).get("score") for task in self.spec.order]
            for stage in self.stages
        ]

    def metrics(self, split: Scored) -> Scores:
        """All figures after the last stage done."""
        last = self.stages[-1]
        found = matrix_metrics(np.array(self.matrix(split), dtype=float)[:, : len(self.stages)])
        found |= {"macro_f1": None} | last.scores(split)
        found["avg_score"] = mean(stage.score(split) for stage in self.stages)
        if self.spec.target == "slots":
            found["macro_f1"] = found["score"]
        found["lca"] = learning_curve_area(self.curve) if self.stages[0].curve else None
        if (split == "test") == self.spec.test:  # in format 1, a trial had them on dev
            for name, tasks in self.closing.variants.items():
                found[f"{name}_score"] = mean(scores["score"] for scores in tasks.values())
        return {
            **found,
            **last.footprint,
            "training_seconds": sum(stage.seconds for stage in self.stages),
            "scoring_seconds": sum(stage.scoring_seconds for stage in self.stages),
        }

    def summary(self) -> dict[str, Any]:
        """The stream's part of a command's JSON output."""
        split: Scored = "test" if self.spec.test else "dev"
        return {
            "method": self.spec.method,
            "seed": self.spec.seed,
            "precision": self.spec.precision,
            "protocol": self.spec.protocol,
            "merged_labels": self.merged_labels,
            "tasks": list(self.spec.order),
            "dev": self.matrix("dev"),
            "test": self.matrix("test"),
            "step_scores": [stage.score(split) for stage in self.stages],
            "metrics": self.metrics(split),
        }
