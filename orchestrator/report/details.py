"""Details of one method or run: task interference, features, mistakes and pseudo samples."""

from collections.abc import Iterator, Sequence

import numpy as np

from orchestrator.report.blocks import Block, HeatMap
from orchestrator.report.charts import feature_map
from orchestrator.statistics.study import Analysis
from orchestrator.statistics.tables import Table, number
from trainers.stream.metrics import Scores
from trainers.stream.record import EvalSplit, Record

CONFUSIONS_SHOWN, SAMPLES_SHOWN = 12, 12
MIN_POINTS = 8
GRAMS = range(1, 5)


def interference_map(method: Analysis) -> HeatMap:
    drops = {(pair["learned"], pair["hurt"]): pair["drop"] for pair in method["interference"]}
    tasks = list(method["opd"])
    return HeatMap(
        "Which task hurts which",
        tasks,
        tasks,
        [[drops.get((learned, hurt)) for hurt in tasks] for learned in tasks],
        "Points that the column's task loses while the row's is learned, averaged over all runs.",
        losses=True,
    )


def run_details(run: Record, split: EvalSplit) -> Iterator[Block]:
    """A t-SNE plot of the weakest task, and tables of mistakes, samples and diagnostics."""
    finals = getattr(run.stages[-1], split)
    plottable = [
        task
        for task, features in run.closing.features.items()
        if len(np.unique(features.points, axis=0)) >= MIN_POINTS
    ]
    if plottable:
        weakest = min(plottable, key=lambda task: finals.get(task, {}).get("score") or 0)
        yield feature_map(weakest, run.closing.features[weakest])
    yield from (_confusions(run), _samples(run), _diversity(run), _notes(run))


def _confusions(run: Record) -> Table:
    """The commonest mistakes of each task.

    Ranked together, the largest test set would fill the table.
    """
    each = max(1, CONFUSIONS_SHOWN // len(run.spec.order))
    rows = [
        [task, gold, predicted, str(count)]
        for task, mistakes in run.closing.confusions.items()
        for gold, predicted, count in mistakes[:each]
    ]
    header = ["Task", "Intent", "Taken for", "Times"]
    return Table(
        "Most confused intents", header, rows, "In the first run's final model.", words=(0, 1, 2)
    )


def _samples(run: Record) -> Table:
    stage = next((stage for stage in reversed(run.stages) if stage.samples), run.stages[-1])
    rows = [[row["task"], row["text"], row["label"]] for row in _evenly_spaced(stage.samples)]
    caption = f"Generated for replay while learning {stage.task}."
    return Table("Pseudo samples", ["Task", "Utterance", "Label"], rows, caption, words=(0, 1, 2))


def _evenly_spaced(samples: Sequence[dict[str, str]]) -> list[dict[str, str]]:
    places = np.linspace(0, len(samples) - 1, min(len(samples), SAMPLES_SHOWN))
    return [samples[round(place)] for place in places]


def _diversity(run: Record) -> Table:
    def cell(notes: Scores, n: int) -> str:
        return f"{number(notes[f'pseudo_dist_{n}'])} ({number(notes[f'real_dist_{n}'])})"

    return Table(
        "Diversity of pseudo samples (and of as many real ones)",
        ["Learning", *(f"Dist-{n}" for n in GRAMS)],
        [
            [stage.task, *(cell(stage.notes, n) for n in GRAMS)]
            for stage in run.stages
            if "pseudo_dist_1" in stage.notes
        ],
        "Dist-n is the percentage of word n-grams that are distinct.",
    )


def _notes(run: Record) -> Table:
    names = sorted({name for stage in run.stages for name in stage.notes if "_dist_" not in name})
    header = ["Learning", *(name.replace("_", " ").capitalize() for name in names)]
    rows = [
        [stage.task, *(number(stage.notes.get(name), ".5g") for name in names)]
        for stage in run.stages
        if stage.notes.keys() & names
    ]
    return Table("Diagnostics of the method", header, rows)
