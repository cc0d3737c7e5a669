"""Settings from presets. `trainers/presets/NAME.yaml` holds those of the class called NAME.

A method inherits the presets of its bases. In a preset, the key `slots` holds what differs when
the target is slots.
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
    """Defaults, then presets from the most general class to the method's own, then overrides."""
    if target not in method.targets:
        able = " or ".join(method.targets)
        raise InputError(f"{method.name} takes the target {able}, not {target}. modular takes all.")
    defaults = preset_values(method, preset, target)
    settings = method.Settings.parse({**defaults, **overrides})
    refuse_unused(settings, defaults)
    return settings


def preset_values(method: type[Method], preset: str, target: Target) -> dict[str, Any]:
    """Every setting that has a default or a value in the preset."""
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
    """Raise if a setting has no effect under the others, unless one of `defaults` has its value."""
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
    """What to set, and to say, if the preset's backbone is English and the text is not."""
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
