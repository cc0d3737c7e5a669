"""Creates or loads the model that `learn` will train, and applies the user's options to it."""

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
SCHEDULE_SETTINGS = (
    "learning_rate",
    "epochs",
    "min_steps",
    "episodes",
    "batch_size",
    "replay_ratio",
)
"""The training settings that may change between tasks without retraining the old ones."""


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
    """Return an untrained model that suits the tasks. Warnings are appended to `notes`."""
    reference, preset = options.method or DEFAULT_METHOD, options.preset or "small"
    method_class = find_method(reference)
    target, messages = choose_target(
        tasks, options.target, [t for t in method_class.targets if t == "both"]
    )
    notes += messages
    changes, messages = for_language(method_class, preset, target, options.settings, tasks)
    notes += messages if changes else []  # otherwise `check_readable` gives the warning
    chosen = {**options.settings, **changes}
    values = resolve_settings(method_class, preset, target, chosen).model_dump(mode="json")
    backbone = _find_backbone(method_class, values)
    manifest = Manifest(
        method=reference if ":" in reference else method_class.name,
        target=target,
        settings=values,
        revision=backbone.revision,
        seed=options.seed or 0,
        preset=preset,
        chosen=sorted(chosen),
    )
    return Model(manifest, backbone, options.device, reference, options.precision)


def load_for_editing(folder: Folder, options: LearnOptions) -> Model:
    """Load a folder's model. Raises `InputError` if it was saved without its training rows."""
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
    """Load a folder's model and apply the options. Warnings are appended to `notes`.

    Returns the model, and the old tasks that it must learn again because its settings changed.
    """
    model = load_for_editing(folder, options)
    manifest, method = model.manifest, model.method
    if options.target not in (None, manifest.target):
        raise InputError(f"This model's target is {manifest.target}. Start a new model folder.")
    old, values = method.settings.model_dump(mode="json"), _new_settings(model, options)
    backbone = _new_backbone(model, values, asked="backbone" in options.settings)
    seed = manifest.seed if options.seed is None else options.seed
    changed = [key for key, value in values.items() if value != old[key] and key != "backbone"]
    if backbone.revision != manifest.revision:
        changed.append("backbone")
    if seed != manifest.seed:
        changed.append("seed")
    manifest.settings = values
    texts = [row.text for task in tasks for row in task.train]
    if method.enable_emoji_spelling(texts) and isinstance(method, Editable):
        changed.append("way of reading emoji")
    if changed and isinstance(method, Editable):
        notes.append(f"Every task was learned again, for the new {', '.join(changed)}.")
        untrained = manifest.model_copy(
            update={"seed": seed, "revision": backbone.revision, "tasks": {}}
        )
        retrain = [Task(name, rows) for name, rows in method.kept_rows().items()]
        return Model(
            untrained, backbone, options.device, options.method, options.precision
        ), retrain
    if fixed := [key for key in changed if key not in SCHEDULE_SETTINGS]:
        raise InputError(f"A {method.name} model cannot change its {', '.join(fixed)}.")
    method.settings = method.Settings.parse(values)
    return model, []


def _new_settings(model: Model, options: LearnOptions) -> dict[str, Any]:
    """Return the model's settings with the options applied.

    It also updates the manifest's `preset`, and `chosen`, the settings that the user gave.
    """
    manifest, method_class = model.manifest, type(model.method)
    values = model.method.settings.model_dump(mode="json")
    if manifest.chosen is None:  # exports and format 1 do not record it: infer the nearest preset
        presets = [manifest.preset] if manifest.preset in PRESETS else PRESETS
        differences = {name: _differences_from_preset(model, values, name) for name in presets}
        manifest.preset = min(
            presets, key=lambda p: ("backbone" in differences[p], len(differences[p]))
        )
        manifest.chosen = differences[manifest.preset]
    if options.preset not in (None, manifest.preset):
        manifest.preset = str(options.preset)
        chosen = {key: values[key] for key in manifest.chosen if key in values}
        values = preset_values(method_class, manifest.preset, model.target) | chosen
    settings = method_class.Settings.parse(values | dict(options.settings))
    refuse_unused(settings, values, preset_values(method_class, str(manifest.preset), model.target))
    manifest.chosen = sorted({*manifest.chosen, *options.settings})
    return settings.model_dump(mode="json")


def _differences_from_preset(model: Model, values: dict[str, Any], preset: str) -> list[str]:
    """Return the names of the settings whose values differ from the preset's."""
    given = to_jsonable_python(preset_values(type(model.method), preset, model.target))
    return sorted(key for key, value in values.items() if key not in given or value != given[key])


def _new_backbone(model: Model, values: dict[str, Any], asked: bool) -> Backbone:
    """Return the backbone that `values` names, and write its full name back into `values`.

    The model's own copy is kept if that backbone has the same revision. `asked` says that the user
    named a backbone, in which case a local folder is checked for changes.
    """
    own = model.method.context.backbone
    if values["backbone"] != own.name or (asked and Path(own.name).is_dir()):
        found = _find_backbone(type(model.method), values)
        if found.revision != own.revision:
            return found
    values["backbone"] = own.name
    return own


def _find_backbone(method_class: type[Method], values: dict[str, Any]) -> Backbone:
    """Find and check the backbone that `values` names, and write its full name into `values`."""
    backbone = Backbone.find(values["backbone"])
    values["backbone"] = backbone.name
    method_class.check(method_class.Settings.parse(values), backbone)
    return backbone
