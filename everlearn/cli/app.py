"""Registers the commands, and turns their errors into messages and exit statuses."""

import traceback
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from typing import Annotated

import typer

from everlearn.cli import answers, catalog, experiments, export, models, results, serving, upkeep
from orchestrator.display import say, warn_once
from orchestrator.outages import as_outage, describe_environment_error
from trainers.errors import InputError

RESUMABLE = ("demo", "run", "study", "sweep")
"""The commands that continue where they stopped when they are run again."""

app = typer.Typer(
    help="Continual learning of intents and slots, with sweeps and task-order studies on Ray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    *(experiments.demo, experiments.run, experiments.study, experiments.sweep),
    *(results.report, results.ui, upkeep.status, upkeep.clean, catalog.data, catalog.methods),
    *(models.learn, models.rename, models.remove),
    *(answers.predict, answers.evaluate, export.export, serving.pack, serving.serve),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("everlearn"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def execute(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    warn_once.cache_clear()
    try:
        app(repeat_option(arguments, "--data"), prog_name="everlearn")
    except SystemExit as end:
        if end.code == 130 and arguments[0] in RESUMABLE:
            caveat = ", without --fresh," if "--fresh" in arguments else ""
            say(f"Interrupted. The same command{caveat} continues from here.", "yellow")
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    except Exception as error:
        status, text = explain(error)
        say(text, "red" if text.startswith("Error: ") else None)
        return status
    return 0


def explain(error: Exception) -> tuple[int, str]:
    """Return the exit status and the message for an error.

    The message is one line if the cause is known, and a traceback if it may be a bug.
    """
    if outage := as_outage(error):
        return 1, f"Error: {outage}"
    if isinstance(error, InputError):
        return 2, f"Error: {error}"
    if isinstance(error, ModuleNotFoundError) and not find_spec("torch"):
        return 2, (
            f"Error: This needs {error.name}. The light install only answers from packed models. "
            "For the rest, install Everlearn with its dependencies."
        )
    if cause := describe_environment_error(error):
        return 1, f"Error: {cause}"
    return 1, traceback.format_exc().rstrip()


def repeat_option(arguments: Sequence[str], option: str) -> list[str]:
    """Repeat an option before each of its values, so that `--data *.csv` works."""
    found: list[str] = []
    for argument in arguments:
        if found[-2:-1] == [option] and not argument.startswith("-"):
            found.append(option)
        found.append(argument)
    return found
