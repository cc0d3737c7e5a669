"""Merging the tasks' labels into one label space, for class- and domain-incremental learning."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from trainers.data.splits import text_key
from trainers.data.task import Task, by_intent


def shared_labels(labels: Iterable[Iterable[str]]) -> list[str]:
    """Given each task's labels, return those that occur in more than one task."""
    counts = Counter(label for own in labels for label in set(own))
    return sorted(label for label, count in counts.items() if count > 1)


def merge_tasks(tasks: Sequence[Task]) -> tuple[list[Task], list[str]]:
    """Give each intent one spelling across the tasks, and remove leaks between tasks.

    Return the tasks, and notes for the user about what changed.
    """
    respelled = _unify_spelling(tasks)
    separate = _without_leaks(respelled)
    shared = shared_labels(by_intent(task.train) for task in separate)
    notes = [f"{len(shared)} label(s) are in more than one task, and each is one intent."]
    pairs = zip(tasks, separate, strict=True)
    if leaks := sum(len(old.train) - len(new.train) for old, new in pairs):
        notes.append(f"{leaks} training row(s) are left out: another task is scored on their text.")
    return separate, notes


def _unify_spelling(tasks: Sequence[Task]) -> list[Task]:
    """Replace intent names that differ only in letter case by the one that sorts first."""
    names = {str(row.intent) for task in tasks for row in task.all_rows}
    first = {name.casefold(): name for name in sorted(names, reverse=True)}
    if len(first) == len(names):
        return list(tasks)
    return [task.relabelled({name: first[name.casefold()] for name in names}) for task in tasks]


def _without_leaks(tasks: Sequence[Task]) -> list[Task]:
    """Drop the training rows whose text is in another task's dev or test split.

    An intent keeps such rows if it would otherwise have no training row in its task.
    """
    scored_in = defaultdict(set)
    for task in tasks:
        for row in task.dev + task.test:
            scored_in[text_key(row.text)].add(task.name)
    found = []
    for task in tasks:
        clean = {row for row in task.train if scored_in[text_key(row.text)] <= {task.name}}
        remaining_intents = {row.intent for row in clean}
        train = tuple(
            row for row in task.train if row in clean or row.intent not in remaining_intents
        )
        found.append(replace(task, train=train))
    return found
