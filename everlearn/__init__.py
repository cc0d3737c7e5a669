"""Everlearn from Python: train a model and predict, or run experiments and read the results.

import everlearn

everlearn.learn("assistant", "banking.csv")
everlearn.load("assistant").predict("I lost my card").intent

everlearn.study(benchmark="demo", methods=["frozen", "ple"])
everlearn.results().groupby("method").score.mean()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from everlearn.editing.changes import Change, Outcome
    from everlearn.editing.exporting import export
    from everlearn.editing.learning import CheckFailed, learn
    from everlearn.editing.packing import pack
    from everlearn.editing.relabelling import remove, rename
    from everlearn.editing.scoring import evaluate
    from everlearn.experiments.functions import report, results, run, study, sweep
    from everlearn.experiments.process import JobFailed
    from everlearn.loading import load, predict
    from trainers.answering.answers import Answer
    from trainers.data.task import Example, Slot
    from trainers.errors import InputError
    from trainers.store.model import Model

__all__ = [
    "Answer",
    "Change",
    "CheckFailed",
    "Example",
    "InputError",
    "JobFailed",
    "Model",
    "Outcome",
    "Slot",
    "evaluate",
    "export",
    "learn",
    "load",
    "pack",
    "predict",
    "remove",
    "rename",
    "report",
    "results",
    "run",
    "study",
    "sweep",
]
_MODULES = {
    "everlearn.editing.changes": ("Change", "Outcome"),
    "everlearn.editing.exporting": ("export",),
    "everlearn.editing.learning": ("CheckFailed", "learn"),
    "everlearn.editing.packing": ("pack",),
    "everlearn.editing.relabelling": ("remove", "rename"),
    "everlearn.editing.scoring": ("evaluate",),
    "everlearn.experiments.functions": ("report", "results", "run", "study", "sweep"),
    "everlearn.experiments.process": ("JobFailed",),
    "everlearn.loading": ("load", "predict"),
    "trainers.answering.answers": ("Answer",),
    "trainers.data.task": ("Example", "Slot"),
    "trainers.errors": ("InputError",),
    "trainers.store.model": ("Model",),
}


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, because most of them load torch."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'everlearn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
