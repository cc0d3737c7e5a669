"""Resolving a method's settings from its defaults, its presets and the user's overrides.

`trainers/presets/NAME.yaml` holds the presets of the class whose `name` is NAME. A method inherits
the presets of its base classes. In a preset, the key `slots` holds the values that differ when the
target is slots.
"""

from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from trainers.data.task import Target, Task
from trainers.errors import InputError
from trainers.methods.base import Method, MethodSettings
from trainers.methods.index import check_preset
from trainers.models.languages import foreign_language


def resolve_settings(
    method: type[Method], preset: str, target: Target, overrides: Mapping[str, Any]
) -> MethodSettings:
    """Apply the defaults, then presets from the base class to the method's own, then overrides."""
    if target not in method.targets:
        supported = " or ".join(method.targets)
        raise InputError(
            f"{method.name} takes the target {supported}, not {target}. "
            "The method modular supports every target."
        )
    defaults = preset_values(method, preset, target)
    settings = method.Settings.parse({**defaults, **overrides})
    refuse_unused(settings, defaults)
    return settings


def preset_values(method: type[Method], preset: str, target: Target) -> dict[str, Any]:
    """Return the value of every setting that has a default or appears in the preset."""
    check_preset(preset)
    fields = method.Settings.model_fields
    values = {
        name: field.get_default(call_default_factory=True)
        for name, field in fields.items()
        if not field.is_required()
    }
    for kind in reversed(method.__mro__):
        if "name" in vars(kind):
            layer = _read(vars(kind)["name"]).get(preset, {})
            values |= layer | layer.get(target, {})
    return {name: value for name, value in values.items() if name in fields}


def refuse_unused(settings: MethodSettings, *defaults: Mapping[str, Any]) -> None:
    """Raise if a setting that has no effect was given a value that none of `defaults` has."""
    for name, needed in settings.unused().items():
        if (value := getattr(settings, name)) not in (values[name] for values in defaults):
            raise InputError(f"{name}={value} would have no effect: it needs {needed}.")


def for_language(
    method: type[Method],
    preset: str,
    target: Target,
    chosen: Mapping[str, Any],
    tasks: Collection[Task],
) -> tuple[dict[str, str], list[str]]:
    """Handle text in another language when the preset's backbone knows only English.

    Returns the settings to override, and the messages for the user.
    """
    if "backbone" in chosen or not tasks:
        return {}, []
    english = str(preset_values(method, preset, target).get("backbone"))
    foreign = next(filter(None, (foreign_language(english, task.train) for task in tasks)), None)
    if not foreign:
        return {}, []
    found = f"The text is {foreign}"
    if other := method.multilingual_backbone:
        return {"backbone": other}, [f"{found}, so {method.name} uses {other}."]
    return {}, [f"{found}, and {english} knows English only: set backbone."]


@cache
def _read(name: str) -> dict[str, dict[str, Any]]:
    file = files("trainers") / "presets" / f"{name}.yaml"
    return yaml.safe_load(file.read_text("utf-8")) if file.is_file() else {}
