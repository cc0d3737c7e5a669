"""Writes the text of an exported model's card: its origin, scores, data and licences."""

from collections.abc import Iterable

from orchestrator.jobs import Job
from orchestrator.report.markdown import escape, markdown_table
from orchestrator.statistics.tables import PROTOCOLS, TARGETS, Table, number
from orchestrator.tracking.lookup import Choice
from trainers.data.catalog import catalog
from trainers.data.demo import CREDIT
from trainers.data.recipes import source_of
from trainers.data.spec import Credit
from trainers.store.manifest import Manifest
from trainers.stream.record import EvalSplit, Record

SCORES = {"intent": "Intent accuracy", "slots": "Slot F1, averaged over the slot types"}
LICENCES = {
    "sentence-transformers/all-MiniLM-L6-v2": "Apache 2.0",
    "sentence-transformers/all-mpnet-base-v2": "Apache 2.0",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "Apache 2.0",
    "distilbert/distilgpt2": "Apache 2.0",
    "openai-community/gpt2": "MIT",
}
"""The licences of well-known backbones, as their own model cards state them."""
USE = "    echo 'an utterance' | everlearn predict THIS_FOLDER"


def model_card(record: Record, manifest: Manifest, choice: Choice) -> tuple[str, str]:
    """Return the card's two sections as Markdown: the scores and settings, and the sources.

    They are separate because only the sources stay true if the model learns more.
    """
    spec, job = record.spec, choice.job
    method = spec.method.rpartition(":")[2]
    title = f"{method} on {job.benchmark}" if job else method
    origin = f"Exported from “{job.name}”. " if job else ""
    origin += f"It learned the tasks in the order below, with seed {spec.seed}."
    if choice.among > 1:
        origin += f" Of {choice.among} streams, this one has the best dev score."
    kept = record.stages[-1].footprint.get("stored_examples")
    origin += f" It keeps {kept:,} training rows, so guard it as you do the data." if kept else ""
    measure = f"{SCORES.get(spec.target, 'Scores')}, in percent, {PROTOCOLS[spec.protocol]}."
    measure += f" Data: {job.subset}." if job and job.subset else ""
    settings = [[name, str(value)] for name, value in spec.settings.items()]
    parts = [
        *(f"# {escape(title)}", escape(origin), USE),
        *("## Scores", escape(measure), markdown_table(_scores(record, manifest))),
        *("## Settings", markdown_table(Table("", ["Setting", "Value"], settings, words=(0, 1)))),
    ]
    return "\n\n".join(parts), _sources(record, job)


def _scores(record: Record, manifest: Manifest) -> Table:
    splits: list[EvalSplit] = ["test", "dev"] if record.spec.test else ["dev"]
    finals = [record.matrix(split)[-1] for split in splits]
    rows = [
        [task, str(len(manifest.tasks[task].labels)), *map(number, scores)]
        for task, *scores in zip(record.spec.order, *finals, strict=True)
    ]
    metrics = [record.metrics(split) for split in splits]
    for name, title in {"score": "All tasks", **TARGETS, "forgetting": "Forgetting"}.items():
        if metrics[0].get(name) is not None:
            rows.append([title, "", *(number(each[name]) for each in metrics)])
    return Table("", ["Task", "Labels", *map(str.capitalize, splits)], rows)


def _sources(record: Record, job: Job | None) -> str:
    spec, backbone = record.spec, record.spec.settings["backbone"]
    data = f"Everlearn does not know the licences of its data: {escape(', '.join(spec.order))}."
    if job and job.built_in:
        credits = [CREDIT] if job.benchmark == "demo" else _credits(spec.order)
        rows = [[credit.name, credit.authors, credit.licence] for credit in credits]
        data = markdown_table(Table("", ["Data set", "Authors", "Licence"], rows, words=(0, 1, 2)))
    model = f"The folder holds a copy of {backbone}, revision {spec.revision}. Its licence is "
    model += LICENCES.get(backbone, "the one that its authors state")
    return f"## Data and licences\n\n{data}\n\n{escape(model)}."


def _credits(tasks: Iterable[str]) -> list[Credit]:
    """Return the credits of the tasks' data sets. A split set's tasks are named `SET-NUMBER`."""
    sources = catalog()
    names = (t if source_of(t) in sources else t.rpartition("-")[0] for t in tasks)
    return list(dict.fromkeys(sources[source_of(name)].credit for name in names))
