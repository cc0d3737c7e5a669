"""A stream's record: its results so far. As `record.json`, it also lists its checkpoint's files."""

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

EvalSplit = Literal["dev", "test"]
"""The splits that a stream scores."""

RECORD = "record.json"
OVERVIEW = "overview.json"
TRAINED = "trained.json"
"""The file in a stream's folder that lists the cache entries trained with its settings."""


def stream_folder(store: Store, key: str) -> Store:
    """Return the folder that holds the record and the latest state of the stream with this key."""
    return store / "streams" / key


def state_files(folder: Store) -> list[str]:
    """Return the names of all state files in a stream's folder, from any stage."""
    return [name for name in folder.names() if name.startswith("state-")]


def trained_files(folder: Store) -> set[str]:
    """Return the cache entries that a stream's `TRAINED` file lists, or none if it is damaged."""
    return set(folder.load_if_intact(TRAINED, json.loads) or ())


class Stage(BaseModel):
    """The results of learning one task, and of the evaluation after it."""

    task: str
    dev: dict[str, Scores] = {}
    """For each task seen so far: `score`, and `macro_f1` (intents) or `micro_f1` (slots)."""
    test: dict[str, Scores] = {}
    pooled: dict[EvalSplit, Scores] = {}
    """Under `class`, the scores over the pooled rows of those tasks, which replace their mean."""
    steps: int = 0
    """Optimiser steps of the model itself, without those of a teacher."""
    seconds: float = 0
    """The training time without waits. Cached work counts, whichever stream computed it."""
    reused_seconds: float = 0
    """The part of `seconds` that other streams spent."""
    scoring_seconds: float = 0
    curve: list[tuple[int, float]] = []
    """The learning curve, as (step within this task, mean dev score on the tasks so far)."""
    history: dict[str, list[tuple[int, float]]] = {}
    """Losses and their weights by name, as (step, mean since the previous point)."""
    notes: Scores = {}
    """The method's own figures, such as Dist-n or the share of pseudo samples rejected."""
    samples: list[dict[str, str]] = []
    """Some pseudo samples: `task`, `text` and `label`."""
    footprint: dict[str, int] = {}
    """`trainable_parameters`, `stored_parameters` and `stored_examples`."""

    def scores(self, split: EvalSplit) -> Scores:
        """Return the overall scores of the tasks so far."""
        return self.pooled.get(split) or mean_scores(getattr(self, split))

    def score(self, split: EvalSplit) -> float | None:
        return self.scores(split).get("score")


class Features(BaseModel):
    """The features of a sample of a task's rows, projected onto their principal components."""

    labels: list[str]
    points: list[list[float]]


class FinalEvaluation(BaseModel):
    """What is measured only on the final model.

    A stream without test scores has only the labels and the calibration, which an export needs.
    """

    variants: dict[str, dict[str, Scores]] = {}
    """Scores by task for other ways to predict: `task_free`, `task_given` and `constrained`."""
    confusions: dict[str, list[tuple[str, str, int]]] = {}
    """Each task's commonest (gold, predicted, count) mistakes."""
    features: dict[str, Features] = {}
    thresholds: dict[str, float] = {}
    """Each task's out-of-scope threshold, which is always calibrated on dev."""
    exponents: dict[str, dict[str, float]] = {}
    """For each task's intents with few examples, the exponents applied to their confidence."""
    labels: dict[str, list[str]] = {}
    """Each task's intents, or its slot types if the target is `slots`."""
    slot_types: dict[str, list[str]] = {}
    """Each task's slot types, if the target is `both`."""


class Overview(BaseModel):
    """A short summary of a record, which is quick to read when listing thousands of streams."""

    method: str
    order: tuple[str, ...]
    seed: int
    settings: dict[str, Any]
    done: int
    """The number of tasks learned."""
    dev: dict[str, int | float | None]
    test: dict[str, int | float | None]

    @property
    def finished(self) -> bool:
        return self.done == len(self.order)

    @property
    def seconds(self) -> float:
        return (self.dev["training_seconds"] or 0) + (self.dev["scoring_seconds"] or 0)


class Record(BaseModel):
    """The results of a stream so far, with one stage for each task learned."""

    format: int = FORMAT
    spec: StreamSpec
    key: str = Field(default_factory=lambda given: given["spec"].key)
    """The key under which the stream is stored. `spec.key` differs if a later version adds a field.
    """
    device: str = "cpu"
    plugin: str | None = None
    """The digest of the method's source, if it is a user's own method."""
    pooling_only: bool = False
    """Whether the backbone ran without its prompt and dense layers, as it did in format 1."""
    stages: list[Stage] = []
    closing: FinalEvaluation = FinalEvaluation()
    state_sizes: dict[str, int] = {}
    """The size in bytes of each file of the latest state. Format 1 has none."""
    state_digests: dict[str, str] = {}
    """The SHA-256 of each of those files."""

    @classmethod
    def read(cls, store: Store) -> "Record | None":
        """Read a folder's record, or return None if it has none. May raise `DamagedError`."""
        return store.load(
            RECORD,
            lambda data: cls.model_validate(read_document(data, "record", store.root)),
        )

    def write(self, store: Store) -> None:
        """Write the record, and its overview if the stream has finished."""
        store.delete(OVERVIEW)
        store.write(RECORD, self.model_dump_json().encode())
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
        """Return whether the latest state's files exist. A sweep deletes those of losing streams.

        Raises `DamagedError` if one of the files has the wrong size.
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
        """The number of labels that several tasks share, and that were merged into one intent."""
        given = self.spec.protocol == "task"
        return 0 if given else len(shared_labels(self.closing.labels.values()))

    def matrix(self, split: EvalSplit) -> list[list[float | None]]:
        """Return the score matrix. Row i is after task i, and None means not evaluated."""
        return [
            [getattr(stage, split).get(task, {}).get("score") for task in self.spec.order]
            for stage in self.stages
        ]

    def metrics(self, split: EvalSplit) -> Scores:
        """Return all metrics as of the latest stage."""
        last = self.stages[-1]
        found = matrix_metrics(np.array(self.matrix(split), dtype=float)[:, : len(self.stages)])
        found |= {"macro_f1": None} | last.scores(split)
        found["avg_score"] = mean(stage.score(split) for stage in self.stages)
        if self.spec.target == "slots":
            found["macro_f1"] = found["score"]
        found["lca"] = learning_curve_area(self.curve) if self.stages[0].curve else None
        if (split == "test") == self.spec.test:  # in format 1, a trial's variants were on dev
            for name, tasks in self.closing.variants.items():
                found[f"{name}_score"] = mean(scores["score"] for scores in tasks.values())
        if replayed := [stage.notes for stage in self.stages if "pseudo_dist_1" in stage.notes]:
            for name in (f"{kind}_dist_{n}" for kind in ("pseudo", "real") for n in range(1, 5)):
                found[name] = mean(notes[name] for notes in replayed)
        return {
            **found,
            **last.footprint,
            "training_seconds": sum(stage.seconds for stage in self.stages),
            "scoring_seconds": sum(stage.scoring_seconds for stage in self.stages),
        }

    def summary(self) -> dict[str, Any]:
        """Return the stream's part of a command's JSON output."""
        split: EvalSplit = "test" if self.spec.test else "dev"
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
