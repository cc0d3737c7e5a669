"""The input from which a method learns one task, and the channel for its progress and logs."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from trainers.data.task import Rows
from trainers.errors import DivergedError

MAIN_PHASE = "learning"
"""The name of the phase that trains the model that predicts, as opposed to a teacher, say."""
HISTORY_POINTS = 50


@dataclass
class Lesson:
    """One task's training and dev rows, with places for what the method reports.

    It has no test rows.
    """

    name: str
    train: Rows
    dev: Rows = ()
    final: bool = True
    """Whether this is the last task of the stream."""
    progress: Callable[[str, int, int], None] = lambda phase, step, steps: None
    """Called after each step with the phase, the step and the total. It raises to stop the
    stream."""
    notes: dict[str, float | None] = field(default_factory=dict)
    """Figures that the method reports once for the task."""
    samples: list[dict[str, str]] = field(default_factory=list)
    """A few pseudo samples for display, each with the keys `task`, `text` and `label`."""
    pseudo_texts: dict[str, list[str]] = field(default_factory=dict)
    """All replayed pseudo utterances, by task. The stream compares their diversity with that of the
    real ones."""
    logged: dict[str, list[Tensor]] = field(default_factory=lambda: defaultdict(list))
    """The values given to `log`, by name."""

    def log(self, **values: Tensor) -> None:
        """Record one step's scalar values, such as losses, without synchronising the device."""
        for name, value in values.items():
            self.logged[name].append(value.detach())

    def history(self) -> dict[str, list[tuple[int, float]]]:
        """Return each logged series as (step, mean) points, at most `HISTORY_POINTS` of them.

        Raises `DivergedError` if a value is not finite.
        """
        found = {}
        for name, series in self.logged.items():
            values = torch.stack(series).float().cpu().numpy()
            if not np.isfinite(values).all():
                raise DivergedError(f"Training diverged on {self.name}: {name} is not finite.")
            parts = np.array_split(np.arange(len(values)), min(len(values), HISTORY_POINTS))
            found[name] = [(int(part[-1]) + 1, float(values[part].mean())) for part in parts]
        return found
