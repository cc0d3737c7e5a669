"""The built-in `demo` tasks, which need no download."""

import re
import tomllib
from importlib.resources import files

from trainers.data.spec import Credit
from trainers.data.task import Example, Slot, Task

CREDIT = Credit("Demo", "written for Everlearn, model-labelled", "part of Everlearn")
_SLOT = re.compile(r"\[(.+?)\]\((\w+)\)")  # A slot is written as [value](name).


def demo_tasks() -> list[Task]:
    source = files("trainers.data").joinpath("demo.toml").read_text(encoding="utf-8")
    return [_task(name, intents) for name, intents in tomllib.loads(source).items()]


def _task(name: str, intents: dict[str, str]) -> Task:
    """Build a task from each intent's text, where blank lines separate train, dev and test."""
    splits: tuple[list[Example], ...] = [], [], []
    for intent, blocks in intents.items():
        for rows, block in zip(splits, blocks.split("\n\n"), strict=True):
            rows += (_example(line, intent) for line in block.splitlines())
    return Task(name, *map(tuple, splits))


def _example(line: str, intent: str) -> Example:
    """Remove the slot annotations from a line, and record their offsets in the plain text."""
    slots = []
    while match := _SLOT.search(line):
        value, name = match.groups()
        slots.append(Slot(name, value, match.start(), match.start() + len(value)))
        line = line[: match.start()] + value + line[match.end() :]
    return Example(line, intent, tuple(slots))
