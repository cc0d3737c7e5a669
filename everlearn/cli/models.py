"""The commands that change a model folder: `learn`, `rename` and `remove`."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from everlearn.cli.catalog import Unused
from everlearn.cli.options import Json, parse_assignment
from everlearn.cli.output import out, print_json, print_table
from orchestrator.config import JobConfig
from orchestrator.display import Display, printable, say, warn
from trainers.methods.index import check_preset, setting_names

if TYPE_CHECKING:
    from everlearn.editing.changes import Outcome


def option(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **more)


ModelDir = Annotated[Path, typer.Argument(help="The model's folder.")]
Files = Annotated[list[str], typer.Argument(help="Files, folders or Hugging Face data sets.")]
Intent = Annotated[str, typer.Argument()]
Intents = Annotated[list[str] | None, typer.Argument(help="Without any, all those of --task.")]
Into = Annotated[str | None, option("Teach all the files to this task, old or new.")]
Owner = Annotated[str | None, option("The task, if several have the intent.")]
Method = Annotated[str | None, option("By default modular.")]
Target = Annotated[str | None, option("intent, slots or both. By default all that the files have.")]
Kind = Annotated[str | None, option("intent or slots, if one of each has the name.")]
CheckOn = Annotated[
    str | None, option("Keep the old model if the new one does worse on this file.")
]
Preset = Annotated[str | None, option("Backbone and settings: small (default), base or paper.")]
Seed = Annotated[int | None, option("By default 0.", min=0)]
Settings = Annotated[
    list[str] | None,
    option("A method's setting, or a column: text_column=NAME.", "--set"),
]
Device = Annotated[str, typer.Option(help="cpu or cuda.")]
Precision = Annotated[str, typer.Option(help=JobConfig.model_fields["precision"].description)]


def learn(
    model_dir: ModelDir,
    files: Files,
    task: Into = None,
    method: Method = None,
    target: Target = None,
    check: CheckOn = None,
    preset: Preset = None,
    seed: Seed = None,
    assignments: Settings = None,
    device: Device = "cpu",
    precision: Precision = "auto",
    as_json: Json = False,
    workspace: Unused = None,
) -> None:
    """Create a model from your files, or teach it more."""
    settings, display = dict(map(parse_assignment, assignments or ())), Display()
    JobConfig.parse({"precision": precision, "target": target})  # before torch is loaded
    check_preset(preset or "small")
    if method and ":" not in method:
        setting_names(method)
    from everlearn.editing.learning import CheckFailed
    from everlearn.editing.learning import learn as start
    from trainers.stream.memory import set_up_memory

    set_up_memory()

    def watch(task: str, phase: str, step: int, steps: int) -> None:
        doing = f"{task}: {phase}" if task else "Waiting for another command on this model"
        display.headline(doing, step, steps or None, "steps")

    chosen: dict[str, Any] = {"method": method, "target": target, "preset": preset, "seed": seed}
    chosen |= {"settings": settings, "check": check, "device": device, "precision": precision}
    try:
        with display.bars, redirect_stdout(sys.stderr):
            outcome = start(model_dir, files, task, watch=watch, **chosen)
    except CheckFailed as failure:
        print_outcome(failure.outcome, as_json)
        say(f"Error: {failure}", "red")
        raise typer.Exit(1) from None
    print_outcome(outcome, as_json)


def rename(
    model_dir: ModelDir,
    old: Intent,
    new: Intent,
    task: Owner = None,
    target: Kind = None,
    as_json: Json = False,
) -> None:
    """Rename one of a model's intents or slot types, or merge it into another."""
    from everlearn.editing.relabelling import rename as start

    print_outcome(start(model_dir, old, new, task, target=target), as_json)


def remove(
    model_dir: ModelDir,
    intents: Intents = None,
    task: Owner = None,
    target: Kind = None,
    as_json: Json = False,
) -> None:
    """Remove intents, slot types or a task from a model."""
    from everlearn.editing.relabelling import remove as start

    print_outcome(start(model_dir, intents or None, task, target=target), as_json)


def print_outcome(outcome: "Outcome", as_json: bool) -> None:
    from everlearn.editing.changes import listed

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
            f"out of scope under {change.threshold}": change.threshold,
        }
        told = ", ".join(fact for fact, value in facts.items() if value)
        lines.append(f"{change.task} ({change.status}): {told}")
        for verb, names in ("added", change.added), ("removed", change.removed):
            lines += [f"  {verb}: {listed(names)}"] if names else []
    lines.append(f"The model ({outcome.method}, on {outcome.backbone}) is in {outcome.model}")
    out.print(printable("\n".join(lines)), soft_wrap=True)
