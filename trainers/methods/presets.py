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
from trainers.errors import InputError, unknown
from trainers.methods.base import Method, MethodSettings
from trainers.models.scripts import MULTILINGUAL, needs_multilingual

PRESETS = ("small", "base", "paper")


def resolve_settings(
    method: type[Method], preset: str, target: Target, overrides: Mapping[str, Any]
) -> MethodSettings:
    """Defaults, then presets from the most general class to the method's own, then overrides."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    if target not in method.targets:
        raise InputError(f"{method.name} learns {' and '.join(method.targets)} only, not {target}.")
    values: dict[str, Any] = {}
    for kind in reversed(method.__mro__):
        if "name" in vars(kind):
            layer = _read(vars(kind)["name"]).get(preset, {})
            values |= layer | layer.get(target, {})
    known = {name: value for name, value in values.items() if name in method.Settings.model_fields}
    return method.Settings.parse({**known, **overrides})


def for_script(
    method: type[Method],
    preset: str,
    target: Target,
    chosen: Mapping[str, Any],
    tasks: Collection[Task],
) -> tuple[dict[str, str], list[str]]:
    """What to set, and to say, if the preset's backbone is English and the text is not."""
    if "backbone" in chosen or not tasks:
        return {}, []
    english = resolve_settings(method, preset, target, {}).backbone
    if not any(needs_multilingual(english, t.train) for t in tasks):
        return {}, []
    found = "The text is not in Latin script"
    if method.family == "encoder":
        return {"backbone": MULTILINGUAL}, [f"{found}, so {method.name} uses {MULTILINGUAL}."]
    return {}, [f"{found}, and {english} knows English only: set backbone."]


@cache
def _read(name: str) -> dict[str, dict[str, Any]]:
    file = files("trainers") / "presets" / f"{name}.yaml"
    return yaml.safe_load(file.read_text("utf-8")) if file.is_file() else {}
