"""Protocols for optional features of methods. Callers test for them with `isinstance`."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from trainers.answering.experts import Experts
from trainers.data.task import Kind, Rows
from trainers.models.prefix_adapter import PrefixAdapter

Confidences = list[tuple[str | None, float]]
"""An intent and the confidence in it, for each of a list of rows."""


@runtime_checkable
class Editable(Protocol):
    """A method that keeps all its rows, so that a task can be learned again, renamed or removed.

    A lesson replaces the task of the same name.
    """

    def kept_rows(self) -> dict[str, Rows]: ...

    def held_out_confidences(self, task: str) -> Confidences:
        """The confidence that each training row would get if it were left out of training."""

    def rename(self, task: str, names: Mapping[str, str], kind: Kind) -> None:
        """Rename a task's intents or slot types without changing any score.

        The new names must be distinct.
        """

    def forget(self, task: str) -> None:
        """Remove a task, and everything that was learned from its rows."""


@runtime_checkable
class Replaying(Protocol):
    """A method with generative replay, so that a lesson may add rows to a learned task.

    Its settings have `replay_ratio`, `epochs` and `min_steps`.
    """

    def pseudo_utterances(self, count: int) -> dict[str, list[str]]:
        """Generate at most `count` utterances for each learned task."""


@runtime_checkable
class Packable(Protocol):
    """A method that can be exported for the light runtime.

    It predicts through `answering.experts`, with adapters in a frozen encoder.
    """

    def export_parts(self) -> tuple[Any, Experts, dict[str, PrefixAdapter]]:
        """Return its `Reader`, its experts, and its adapters under their exported names."""
