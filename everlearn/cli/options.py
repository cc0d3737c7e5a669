"""The options that commands share, and the generation of options from a config class.

Generating them keeps the command line and YAML files in agreement.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from orchestrator.config import VARIABLES, Config
from trainers.data.benchmarks import BENCHMARKS
from trainers.errors import InputError


def option(text: str, *names: str, **more: Any) -> Any:
    """Declare an option whose help does not show its default."""
    return typer.Option(*names, help=text, show_default=False, **more)


Command = TypeVar("Command", bound=Callable[..., None])
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]
ModelDir = Annotated[Path, typer.Argument(help="The model's folder.")]
Files = Annotated[list[str], typer.Argument(help="Files, folders or Hugging Face data sets.")]
Device = Annotated[str, typer.Option(help="cpu or cuda.")]
Plugin = Annotated[str | None, option("FILE.py:NAME, if a method of your own made the model.")]
IgnoredOption = Annotated[str | None, typer.Option(hidden=True)]
"""An option that a command accepts and ignores, so that scripts can pass it to every command."""

FILE_ONLY = ("arms", "search", "source")
"""Config fields that only a YAML file can set."""
REPEATED = ("data", "set")
METAVARS = {"workspace": "DIR", "data": "PATH...", "set": "KEY=VALUE", "tracking_uri": "URL"}


def options_of(config: type[Config], /, **defaults: Any) -> Callable[[Command], Command]:
    """Return a decorator that adds a config class's fields to a command as options.

    The command receives them as text in `**options`, and the config class validates them.
    `defaults` replace the class's defaults in the help text.
    """

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        names = [name for name in config.model_fields if name not in FILE_ONLY]
        made = [_parameter(name, config.model_fields[name], defaults) for name in names]
        command.__signature__ = inspect.Signature([*own, *made])  # type: ignore[attr-defined]
        return command

    return decorate


def typed_values(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave, with the values of `--set` parsed into a dict."""
    given = {name: value for name, value in options.items() if value not in (None, False, [])}
    if "set" in given:
        given["set"] = parse_assignments(given["set"])
    return given


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Parse `key=value` arguments. Values stay as text, except that `null` becomes None."""
    values = {}
    for text in assignments or ():
        key, sign, value = text.partition("=")
        if not (sign and key.strip()):
            raise InputError(f"--set takes key=value, not {text!r}.")
        values[key.strip()] = None if value == "null" else value
    return values


def _parameter(name: str, field: Any, defaults: Mapping[str, Any]) -> inspect.Parameter:
    """Build the function parameter from which Typer makes the option for a config field."""
    text, flag = field.description, field.annotation is bool
    if name == "benchmark":
        text = f"One of {', '.join(BENCHMARKS)}."
    if shown := defaults.get(name, field.get_default(call_default_factory=True)):
        text += f"  [default: {shown}]"
    declared = typer.Option(
        f"--{name.replace('_', '-')}",
        help=text,
        metavar=None if flag else METAVARS.get(name, name.partition("_")[0].upper()),
        envvar=VARIABLES.get(name),
        show_default=False,
    )
    kind: Any = bool if flag else list[str] | None if name in REPEATED else str | None
    default = False if flag else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, declared]
    )
