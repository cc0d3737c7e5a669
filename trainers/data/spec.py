"""Which data a command runs on, and what loading it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field, model_validator

from trainers.data.task import Target, Task
from trainers.options import Options


class Columns(Options):
    """Names of columns in a user's table, where the usual names do not find them."""

    text_column: str | None = None
    """The column of utterances."""
    intent_column: str | None = None
    """The column of intents."""
    task_column: str | None = None
    """The column whose values name the tasks."""

    @classmethod
    def for_model(cls, settings: Mapping[str, Any]) -> Self:
        """A model knows its target, so a script may go on passing the one that it gave `learn`."""
        return cls.parse({key: value for key, value in settings.items() if key != "target"})


class DataSpec(Columns):
    benchmark: str | None = None
    """A built-in benchmark."""
    paths: tuple[str, ...] = ()
    """Files, folders or Hugging Face data sets, in place of a benchmark."""
    tasks: tuple[str, ...] = ()
    """Use only these tasks."""
    target: Target | None = None
    """What to learn: intent, slots or both. By default intents, if the data has them."""
    shots: int | None = Field(None, ge=1)
    """Training rows to draw for each intent, by the seed."""
    test_rows: int | None = Field(None, ge=1)
    """Score on a fixed random sample of at most this many test rows a task."""
    dev_rows: int | None = Field(None, ge=1)
    """The same for dev rows."""
    split_into: int | None = Field(None, ge=2)
    """Cut one flat data set into this many tasks by intent, as the seed draws them."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.benchmark) == bool(self.paths):
            raise ValueError("Give either --benchmark or --data.")
        return self


@dataclass(frozen=True)
class Credit:
    name: str
    authors: str
    licence: str


@dataclass(frozen=True)
class Dataset:
    """Tasks in their default order, each with all three splits labelled for `target`."""

    name: str
    target: Target
    tasks: dict[str, Task]
    paper_orders: tuple[tuple[str, ...], ...] = ()
    credits: tuple[Credit, ...] = ()
    notes: list[str] = field(default_factory=list)
    """Choices made on the user's behalf, for the command to tell them."""
    task_count: int = 0
    """How many tasks the benchmark or the files have, before any are chosen or cut."""
