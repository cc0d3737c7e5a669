"""The model that `learn` is to teach: a new one, or an old one under the options given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from trainers.data.targets import choose_target
from trainers.data.task import Target, Task
from trainers.errors import InputError
from trainers.methods.abilities import Editable
from trainers.methods.base import Method
from trainers.methods.index import PRESETS
from trainers.methods.presets import (
    for_language,
    preset_values,
    refuse_unused,
    resolve_settings,
)
from trainers.methods.registry import find_method
from trainers.models.backbone import Backbone
from trainers.store.folder import Folder
from trainers.store.manifest import Manifest
from trainers.store.model import Model

DEFAULT_METHOD = "modular"
SCHEDULE = ("learning_rate", "epochs", "min_steps", "episodes", "batch_size", "replay_ratio")
"""Settings that may change from task to task, because nothing learned depends on them."""


@dataclass(frozen=True)
class LearnOptions:
    """What the user asked for. None leaves the choice to the old model, or to the defaults."""

    method: str | None = None
    target: Target | None = None
    preset: str | None = None
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    precision: str = "auto"


def create(tasks: Sequence[Task], options: LearnOptions, notes: list[str]) -> Model:
    reference, preset = options.method or DEFAULT_METHOD, options.preset or "small"
    kind = find_method(reference)
    target, told = choose_target(tasks, options.target, [t for t in kind.targets if t == "both"])
    notes += told
    changes, told = for_language(kind, preset, target, options.settings, tasks)
    notes += told if changes else []  # `check_readable` speaks for a language model
    chosen = {**options.settings, **changes}
    values = resolve_settings(kind, preset, target, chosen).model_dump(mode="json")
    backbone = _find(kind, values)
    manifest = Manifest(
        method=reference if ":" in reference else kind.name,
        target=target,
        settings=values,
        revision=backbone.revision,
        seed=options.seed or 0,
        preset=preset,
        chosen=sorted(chosen),
    )
    return Model(manifest, backbone, options.device, reference, options.precision)


def load_for_editing(folder: Folder, options: LearnOptions) -> Model:
    if folder.manifest().answers_only:
        raise InputError(
            f"The model in {folder.path} was logged to MLflow without its training rows, so it "
            "only answers. `everlearn export` gives the whole model."
        )
    return Model.load(
        folder.path, device=options.device, method=options.method, precision=options.precision
    )


def reopen(
    folder: Folder, tasks: Sequence[Task], options: LearnOptions, notes: list[str]
) -> tuple[Model, list[Task]]:
    """The model, and the old tasks that it must learn again because its settings changed."""
    model = load_for_editing(folder, options)
    manifest, method = model.manifest, model.method
    if options.target not in (None, manifest.target):
        raise InputError(f"This model's target is {manifest.target}. Start a new model folder.")
    old, values = method.settings.model_dump(mode="json"), _new_settings(model, options)
    backbone = _new_backbone(model, values, asked="backbone" in options.settings)
    seed = manifest.seed if options.seed is None else options.seed
    changed = [key for key, value in values.items() if value != old[key] and key != "backbone"]
    changed += ["backbone"] * (backbone.revision != manifest.revision)
    changed += ["seed"] * (seed != manifest.seed)
    manifest.settings = values
    texts = [row.text for task in tasks for row in task.train]
    if method.start_reading_emoji(texts) and isinstance(method, Editable):
        changed.append("way of reading emoji")
    if changed and isinstance(method, Editable):
        notes.append(f"Every task was learned again, for the new {', '.join(changed)}.")
        anew = manifest.model_copy(
            update={"seed": seed, "revision": backbone.revision, "tasks": {}}
        )
        again = [Task(name, rows) for name, rows in method.kept_rows().items()]
        return Model(anew, backbone, options.device, options.method, options.precision), again
    if fixed := [key for key in changed if key not in SCHEDULE]:
        raise InputError(f"A {method.name} model cannot change its {', '.join(fixed)}.")
    method.settings = method.Settings.parse(values)
    return model, []


def _new_settings(model: Model, options: LearnOptions) -> dict[str, Any]:
    """The model's settings under the options. The manifest takes up the preset and the choices."""
    manifest, kind = model.manifest, type(model.method)
    values = model.method.settings.model_dump(mode="json")
    if manifest.chosen is None:  # an export or a folder of format 1 does not say
        presets = [manifest.preset] if manifest.preset in PRESETS else PRESETS
        departures = {name: _departures(model, values, name) for name in presets}
        manifest.preset = min(
            presets, key=lambda p: ("backbone" in departures[p], len(departures[p]))
        )
        manifest.chosen = departures[manifest.preset]
    if options.preset not in (None, manifest.preset):
        manifest.preset = str(options.preset)
        chosen = {key: values[key] for key in manifest.chosen if key in values}
        values = preset_values(kind, manifest.preset, model.target) | chosen
    settings = kind.Settings.parse(values | dict(options.settings))
    refuse_unused(settings, values, preset_values(kind, str(manifest.preset), model.target))
    manifest.chosen = sorted({*manifest.chosen, *options.settings})
    return settings.model_dump(mode="json")


def _departures(model: Model, values: dict[str, Any], preset: str) -> list[str]:
    """The settings whose values are not the preset's."""
    given = to_jsonable_python(preset_values(type(model.method), preset, model.target))
    return sorted(key for key, value in values.items() if key not in given or value != given[key])


def _new_backbone(model: Model, values: dict[str, Any], asked: bool) -> Backbone:
    """The model's own copy, unless `values` name other contents. Its name is written into them."""
    own = model.method.context.backbone
    if values["backbone"] != own.name or (asked and Path(own.name).is_dir()):
        found = _find(type(model.method), values)
        if found.revision != own.revision:
            return found
    values["backbone"] = own.name
    return own


def _find(kind: type[Method], values: dict[str, Any]) -> Backbone:
    """The backbone that `values` names, whose full name is written back into them."""
    backbone = Backbone.find(values["backbone"])
    values["backbone"] = backbone.name
    kind.check(kind.Settings.parse(values), backbone)
    return backbone
