"""Compare `modular` with SetFit, on test rows: python -m benchmarks.own_data [PART...]

The SetFit parts need the `bench` extra. Times are CPU seconds on one thread, without loading.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.parts import main, public_task
from trainers.methods.lesson import Lesson
from trainers.stream.evaluation import evaluate
from trainers.stream.loop import build_method
from trainers.stream.metrics import intent_scores
from trainers.stream.spec import make_spec

SEEDS = {"ATIS": (0, 1, 2), "BANKING77": (0,)}
"""Most of ATIS's test rows have one intent, so the draw of its shots moves the score a lot."""


def setfit(name: str, scratch: Path) -> dict[str, Any]:
    """SetFit on one of CFID's tasks at 5 shots, with the backbone of `modular`."""
    import datasets
    from setfit import SetFitModel, Trainer, TrainingArguments, __version__

    backbone, runs = build_method(make_spec("modular", [])).context.backbone, []
    for seed in SEEDS[name]:
        task = public_task("cfid-5", name, 5, seed)
        model = SetFitModel.from_pretrained(str(backbone.folder), device="cpu")
        columns = {"text": [r.text for r in task.train], "label": [r.intent for r in task.train]}
        arguments = TrainingArguments(
            str(scratch), num_iterations=20, save_strategy="no", report_to="none"
        )
        seconds = _cpu_seconds(Trainer(model, arguments, datasets.Dataset.from_dict(columns)).train)
        predicted = list(map(str, model.predict([row.text for row in task.test])))
        scores = intent_scores([row.intent for row in task.test], predicted)
        runs.append({"seed": seed, **scores, "seconds": seconds})
    return {"version": __version__, "runs": runs}


def beside_setfit(scratch: Path) -> dict[str, Any]:
    """`modular` on the same rows, with and without label names."""
    found: dict[str, Any] = {}
    for name, seeds in SEEDS.items():
        for (arm, names), seed in product({"names": True, "no_names": False}.items(), seeds):
            task = public_task("cfid-5", name, 5, seed)
            spec = make_spec("modular", [task], overrides={"label_names": names}, seed=seed)
            method = build_method(spec)
            seconds = _cpu_seconds(partial(method.learn, Lesson(name, task.train)))
            run = {"seed": seed, **evaluate(method, task, "test"), "seconds": seconds}
            found.setdefault(name, {}).setdefault(arm, []).append(run)
    return found


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


if __name__ == "__main__":
    main(
        "own_data",
        setfit_atis=partial(setfit, "ATIS"),
        setfit_banking77=partial(setfit, "BANKING77"),
        beside_setfit=beside_setfit,
    )
