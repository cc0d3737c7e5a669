"""PLE's settings. The defaults are the paper's algorithm, and each departure from it is marked."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from trainers.methods.encoder.prototypes import EpisodeSettings

REFERENCE_ROWS = 225


class TeacherSettings(EpisodeSettings):
    """The settings that a teacher depends on. The student uses them too."""

    learning_rate: float = Field(1e-4, gt=0, le=1)
    """The peak rate of AdamW."""
    prefix_length: int = Field(10, ge=0, le=512)
    """Prefix keys and values in each layer: l. 0 is the ablation "w/o prefix"."""
    adapter_rank: int = Field(64, ge=0, le=2048)
    """The adapters' inner width: r."""
    scale_episodes: bool = False
    """Departure: multiply the episodes by the square root of (the task's rows / 225)."""
    neighbours: float = Field(0.0, ge=0, le=1)
    """Departure: the share of an episode's intents that are the nearest to one of them."""
    token_dropout: float = Field(0.0, ge=0, lt=1)
    """Departure: the share of an utterance's tokens that is left out while training."""
    token_noise: float | None = Field(None, ge=0, lt=1)
    """Departure: in a task with few intents, swap this share of tokens. Any value but null, even
    0, also softens such a task's loss."""

    @model_validator(mode="after")
    def _something_to_train(self) -> Self:
        if not (self.prefix_length or self.adapter_rank):
            raise ValueError("prefix_length and adapter_rank cannot both be 0.")
        return self

    def steps(self, episodes: int, rows: int) -> int:
        """The training steps for a task of `rows` rows."""
        scale = math.sqrt(rows / REFERENCE_ROWS) if self.scale_episodes else 1
        return math.ceil(scale * episodes)


class PLESettings(TeacherSettings):
    student_episodes: int = Field(40, ge=1)
    """The student's steps on each task. The teacher's are `episodes`."""
    replay_ways: int = Field(16, ge=2)
    """Intents of an old task in each step's replay."""
    replay_temperature: float | None = Field(None, gt=0)
    """A temperature of its own for eq. 5. By default, as in the paper, it is `temperature`."""
    teacher: bool = True
    """Use TKT. False is the ablation "w/o TKT": the student learns from eq. 3."""
    memory: Literal["extremes", "random", "none", "all"] = "extremes"
    """The rows to replay: each intent's nearest and farthest (PSR), two at random ("w/o PSR"),
    none ("w/o memory"), or as a departure, all that are kept for the prototypes."""
    weighting: Literal["normalised", "raw", "fixed"] = "normalised"
    """DWR's Pareto weights, from normalised or from raw gradients. "w/o DWR" is fixed."""
    prototypes: Literal["shots", "memory"] = "shots"
    """Compute an old task's prototypes from all its shots (section 3.7), or from two an intent."""
    student_rate_factor: float = Field(1.0, gt=0)
    """Departure: the student's rate is this times `learning_rate`."""
    distillation_weight: float = Field(1.0, gt=0)
    """Departure: the weight of eq. 4 in the student's loss on the new task."""
    similarity_weight: float = Field(0.0, ge=0)
    """Departure: the weight with which eq. 3 is added to that loss."""
    replay_by: Literal["task", "size"] = "task"
    """Departure: size replays an old task in proportion to the square root of its intents."""
    memory_distillation: float = Field(0.0, ge=0)
    """Departure: the weight of a loss that keeps the memory's features as they were."""
    join_depths: bool = False
    """Departure: predict from the embeddings and the middle layer as well as from the output."""
    shrinkage: float = Field(1.0, ge=1e-3, le=1)
    """Departure: below 1, predict from whitened features. Lower values whiten more."""

    @model_validator(mode="after")
    def _memory_for_prototypes(self) -> Self:
        if self.prototypes == "memory" and self.memory == "none":
            raise ValueError("prototypes=memory needs a memory.")
        return self

    def unused(self) -> dict[str, str]:
        weights = () if self.teacher else ("distillation_weight", "similarity_weight")
        return dict.fromkeys(weights, "teacher=true")
