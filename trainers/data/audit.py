"""The report of `everlearn data`: a data set's sizes, and flaws such as leaks between splits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from typing import Any

from trainers.data.spec import Dataset
from trainers.data.splits import by_text, text_key
from trainers.data.targets import classes_of
from trainers.data.task import Example, Target, Task

MIN_CLASS_TEXTS = 3
"""A class with fewer distinct training texts than this is reported as tiny."""
EXAMPLES_SHOWN = 5

Findings = list[dict[str, Any]]
ByText = Mapping[str, Sequence[Example]]


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Return the counts, findings and credits as JSON values. Dev and test splits may be empty."""
    return {
        "name": dataset.name,
        "target": dataset.target,
        "tasks": {
            name: _task_summary(task, dataset.target) for name, task in dataset.tasks.items()
        },
        "paper_orders": [list(order) for order in dataset.paper_orders],
        "credits": [asdict(credit) for credit in dataset.credits],
        "notes": list(dataset.notes),
    }


def _task_summary(task: Task, target: Target) -> dict[str, Any]:
    """Return one task's sizes and findings.

    As in the papers, `classes` counts the intents in train, or the slot types in any split.
    """
    rows = task.all_rows
    trained, present = classes_of(task.train, target), classes_of(rows, target)
    splits = {"train": by_text(task.train), "dev": by_text(task.dev), "test": by_text(task.test)}
    findings = {
        "duplicates": _duplicates(splits),
        "conflicts": _conflicts(by_text(rows), target),
        "leaks": _leaks(splits),
        "tiny_classes": _tiny_classes(splits["train"], target),
        "unseen_classes": [{"class": name} for name in sorted(present - trained)],
    }
    return {
        "classes": len(trained if target != "slots" else present),
        "train": len(task.train),
        "dev": len(task.dev),
        "test": len(task.test),
        **{
            kind: {"count": len(found), "examples": found[:EXAMPLES_SHOWN]}
            for kind, found in findings.items()
        },
    }


def _duplicates(splits: Mapping[str, ByText]) -> Findings:
    """Find the texts that occur more than once in a split, with the most repeated first."""
    found: Findings = [
        {"text": rows[0].text, "split": split, "rows": len(rows)}
        for split, texts in splits.items()
        for rows in texts.values()
        if len(rows) > 1
    ]
    return sorted(found, key=lambda finding: -finding["rows"])


def _conflicts(texts: ByText, target: Target) -> Findings:
    """Find the texts that are labelled in more than one way."""
    found = []
    for rows in texts.values():
        labels = {
            text_key(label) if target == "slots" else label: label
            for label in _label_strings(rows, target)
        }
        if len(labels) > 1:
            found.append({"text": rows[0].text, "labels": sorted(labels.values())})
    return found


def _label_strings(rows: Sequence[Example], target: Target) -> list[str]:
    """Write each row's intent, or all of its slots, as one string."""
    if target != "slots":
        return [row.intent or "" for row in rows]
    return [
        "; ".join(sorted(f"{slot.name}: {slot.value}" for slot in row.slots or ())) or "no slot"
        for row in rows
    ]


def _leaks(splits: Mapping[str, ByText]) -> Findings:
    """Find the texts that two splits share. A text is listed once for each pair of splits."""
    return [
        {"text": rows[0].text, "splits": [first, second]}
        for first, second in combinations(splits, 2)
        for key, rows in splits[second].items()
        if key in splits[first]
    ]


def _tiny_classes(train: ByText, target: Target) -> Findings:
    sizes = Counter(name for rows in train.values() for name in classes_of(rows, target))
    smallest_first = sorted((size, name) for name, size in sizes.items())
    return [
        {"class": name, "texts": size} for size, name in smallest_first if size < MIN_CLASS_TEXTS
    ]
