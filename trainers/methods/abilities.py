"""What only some methods can do. A method has an ability if it has its functions."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from trainers.answering.experts import Experts
from trainers.data.task import Kind, Rows
from trainers.models.prefix_adapter import PrefixAdapter

Confidences = list[tuple[str | None, float]]
"""For each of some rows, an intent and the confidence in it."""


@runtime_checkable
class Editable(Protocol):
    """It keeps every row, and a lesson replaces the task of the same name."""

    def kept_rows(self) -> dict[str, Rows]: ...

    def held_out_confidences(self, task: str) -> Confidences:
        """The confidence that training rows would get if they had not been learned."""

    def rename(self, task: str, names: Mapping[str, str], kind: Kind) -> None:
        """Give intents or slot types new names, which leave them distinct. No score changes."""

    def forget(self, task: str) -> None:
        """Drop a task, and all that came from its rows."""


@runtime_checkable
class Replaying(Protocol):
    """It replays old tasks from its own generations, so a lesson may add to a learned task.

    Its settings have `replay_ratio`, `epochs` and `min_steps`.
    """

    def pseudo_utterances(self, count: int) -> dict[str, list[str]]:
        """At most `count` generated utterances for each learned task."""


@runtime_checkable
class Packable(Protocol):
    """It answers through `answering.experts`, on adapters in a frozen encoder."""

    def packing(self) -> tuple[Any, Experts, dict[str, PrefixAdapter]]:
        """Its `Reader`, its experts, and its adapters by the names that the runtime knows."""
