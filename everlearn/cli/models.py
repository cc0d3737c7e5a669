"""The commands that change a model folder: `learn`, `rename` and `remove`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from everlearn.cli.options import (
    Device,
    Files,
    IgnoredOption,
    Json,
    ModelDir,
    option,
    parse_assignments,
)
from everlearn.cli.output import out, print_json, print_table
from orchestrator.config import JobConfig
from orchestrator.display import Display, printable, say, warn
from trainers.methods.index import check_preset, setting_names

if TYPE_CHECKING:
    from everlearn.editing.changes import Outcome


Intent = Annotated[str, typer.Argument()]
Intents = Annotated[list[str] | None, typer.Argument(help="If omitted, remove the whole task.")]
TaskToTeach = Annotated[str | None, option("Teach all the files to this task, old or new.")]
TaskOfLabel = Annotated[str | None, option("The task, if several have the intent.")]
Method = Annotated[str | None, option("By default modular.")]
Target = Annotated[str | None, option("intent, slots or both. By default all that the files have.")]
LabelKind = Annotated[
    str | None, option("intent or slots, if an intent and a slot type share the name.")
]
CheckFile = Annotated[
    str | None, option("Keep the old model if the new one does worse on this file.")
]
Preset = Annotated[str | None, option("Backbone and settings: small (default), base or paper.")]
Seed = Annotated[int | None, option("By default 0.", min=0)]
Settings = Annotated[
    list[str] | None,
    option("A method's setting, or a column: text_column=NAME.", "--set"),
]
Precision = Annotated[str, typer.Option(help=JobConfig.model_fields["precision"].description)]


def learn(
    model_dir: ModelDir,
    files: Files,
    task: TaskToTeach = None,
    method: Method = None,
    target: Target = None,
    check: CheckFile = None,
    preset: Preset = None,
    seed: Seed = None,
    assignments: Settings = None,
    device: Device = "cpu",
    precision: Precision = "auto",
    as_json: Json = False,
    workspace: IgnoredOption = None,
) -> None:
    """Create a model from your files, or teach it more."""
    settings, display = parse_assignments(assignments), Display()
    JobConfig.parse({"precision": precision, "target": target})  # fail before torch is loaded
    check_preset(preset or "small")
    if method and ":" not in method:
        setting_names(method)  # raises if there is no such method
    from everlearn.editing.learning import CheckFailed
    from everlearn.editing.learning import learn as learn_model
    from trainers.stream.memory import set_up_memory

    set_up_memory()

    def watch(task: str, phase: str, step: int, steps: int) -> None:
        doing = f"{task}: {phase}" if task else "Waiting for another command on this model"
        display.headline(doing, step, steps or None, "steps")

    options: dict[str, Any] = {"method": method, "target": target, "preset": preset, "seed": seed}
    options |= {"settings": settings, "check": check, "device": device, "precision": precision}
    try:
        with display.bars, redirect_stdout(sys.stderr):
            outcome = learn_model(model_dir, files, task, watch=watch, **options)
    except CheckFailed as failure:
        print_outcome(failure.outcome, as_json)
        say(f"Error: {failure}", "red")
        raise typer.Exit(1) from None
    print_outcome(outcome, as_json)


def rename(
    model_dir: ModelDir,
    old: Intent,
    new: Intent,
    task: TaskOfLabel = None,
    target: LabelKind = None,
    as_json: Json = False,
) -> None:
    """Rename one of a model's intents or slot types, or merge it into another."""
    from everlearn.editing.relabelling import rename as rename_label

    print_outcome(rename_label(model_dir, old, new, task, target=target), as_json)


def remove(
    model_dir: ModelDir,
    intents: Intents = None,
    task: TaskOfLabel = None,
    target: LabelKind = None,
    as_json: Json = False,
) -> None:
    """Remove intents, slot types or a task from a model."""
    from everlearn.editing.relabelling import remove as remove_labels

    print_outcome(remove_labels(model_dir, intents or None, task, target=target), as_json)


def print_outcome(outcome: "Outcome", as_json: bool) -> None:
    """Print what a command changed in a model, with its warnings and its release check."""
    from everlearn.editing.changes import short_list

    for note in outcome.notes:
        warn(note)
    if as_json:
        print_json(asdict(outcome))
        return
    if check := outcome.check:
        worse = [[each.label, each.old, each.new] for each in check.worse]
        title = f"The check on {check.rows:,} row(s)" + (", and what got worse" if worse else "")
        print_table(title, ["", "Old", "New"], [["All", check.old, check.new], *worse])
        if not check.passed:
            return
    noun = "slot type" if outcome.target == "slots" else "intent"
    lines = []
    for change in outcome.changes:
        facts = {
            f"{change.labels:,} {noun}(s)": change.labels,
            f"{change.slot_types:,} slot type(s)": change.slot_types,
            f"{change.examples:+,} example(s)": change.examples,
            f"{change.relabelled:,} relabelled": change.relabelled,
            f"out of scope below confidence {change.threshold}": change.threshold,
        }
        summary = ", ".join(fact for fact, value in facts.items() if value)
        lines.append(f"{change.task} ({change.status}): {summary}")
        for verb, names in ("added", change.added), ("removed", change.removed):
            lines += [f"  {verb}: {short_list(names)}"] if names else []
    lines.append(f"The model ({outcome.method}, on {outcome.backbone}) is in {outcome.model}")
    out.print(printable("\n".join(lines)), soft_wrap=True)
