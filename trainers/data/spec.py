"""The options that select data (`DataSpec`), and the result of loading it (`Dataset`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field, model_validator

from trainers.data.task import Target, Task
from trainers.options import Options


class Columns(Options):
    """The names of columns in a user's table, for when they are not recognised automatically."""

    text_column: str | None = None
    """The column of utterances."""
    intent_column: str | None = None
    """The column of intents."""
    task_column: str | None = None
    """The column whose values name the tasks."""

    @classmethod
    def for_model(cls, settings: Mapping[str, Any]) -> Self:
        """Parse the column options of a command that uses a saved model.

        `target` is ignored, since the model stores its own. A script can therefore pass the same
        settings to `learn` and to later commands.
        """
        return cls.parse({key: value for key, value in settings.items() if key != "target"})


class DataSpec(Columns):
    """Which data to load, and how to sample and divide it."""

    benchmark: str | None = None
    """A built-in benchmark."""
    paths: tuple[str, ...] = ()
    """Files, folders or Hugging Face data sets, in place of a benchmark."""
    tasks: tuple[str, ...] = ()
    """Use only these tasks."""
    target: Target | None = None
    """What to learn: intent, slots or both. The default is intent if the data has intents."""
    shots: int | None = Field(None, ge=1)
    """The number of training rows to draw for each intent. The seed decides which ones."""
    test_rows: int | None = Field(None, ge=1)
    """Score each task on a fixed random sample of at most this many test rows."""
    dev_rows: int | None = Field(None, ge=1)
    """Score each task on a fixed random sample of at most this many dev rows."""
    split_into: int | None = Field(None, ge=2)
    """Divide a single data set into this many tasks by intent. The seed assigns the intents."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.benchmark) == bool(self.paths):
            raise ValueError("Give either --benchmark or --data.")
        return self


@dataclass(frozen=True)
class Credit:
    """The attribution and licence of a data set."""

    name: str
    authors: str
    licence: str


@dataclass(frozen=True)
class Dataset:
    """The loaded tasks, in their default order. Each has three splits, labelled for `target`."""

    name: str
    target: Target
    tasks: dict[str, Task]
    paper_orders: tuple[tuple[str, ...], ...] = ()
    credits: tuple[Credit, ...] = ()
    notes: list[str] = field(default_factory=list)
    """Messages for the user about choices that were made while loading."""
    task_count: int = 0
    """The number of tasks in the benchmark or files, before `tasks` and `split_into` apply."""
