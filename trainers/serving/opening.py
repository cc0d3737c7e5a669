"""The model that `learn` is to teach: a new one, or an old one under the options given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainers.data.targets import choose_target
from trainers.data.task import Target, Task
from trainers.errors import InputError
from trainers.methods.base import Method
from trainers.methods.encoder.modular import Modular
from trainers.methods.presets import for_script, resolve_settings
from trainers.methods.registry import find_method
from trainers.models.backbone import Backbone
from trainers.serving.folder import Folder, Manifest
from trainers.serving.model import Model

DEFAULT_METHODS = {"intent": "modular", "slots": "dcl"}
SCHEDULE = ("learning_rate", "epochs", "min_steps", "episodes", "batch_size", "replay_ratio")
"""Settings that may change from task to task, because nothing learned depends on them."""


@dataclass(frozen=True)
class Wishes:
    """What the user asked for. None leaves the choice to the old model, or to the defaults."""

    method: str | None = None
    target: Target | None = None
    preset: str | None = None
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    device: str = "cpu"


def create(tasks: Sequence[Task], wishes: Wishes, notes: list[str]) -> Model:
    target, told = choose_target(tasks, wishes.target)
    notes += told
    reference, preset = wishes.method or DEFAULT_METHODS[target], wishes.preset or "small"
    kind = find_method(reference)
    changes, told = for_script(kind, preset, target, wishes.settings, tasks)
    notes += told if changes else []  # `check_readable` speaks for a language model
    chosen = {**wishes.settings, **changes}
    values = resolve_settings(kind, preset, target, chosen).model_dump(mode="json")
    backbone = _find(kind, values)
    manifest = Manifest(
        method=reference if ":" in reference else kind.name,
        target=target,
        settings=values,
        revision=backbone.revision,
        seed=wishes.seed or 0,
        preset=preset,
    )
    return Model(manifest, backbone, wishes.device, reference)


def reopen(
    folder: Folder, tasks: Sequence[Task], wishes: Wishes, notes: list[str]
) -> tuple[Model, list[Task]]:
    """The model, and the old tasks that it must learn again because its settings changed."""
    model = Model.load(folder.path, device=wishes.device, method=wishes.method)
    manifest, method = model.manifest, model.method
    if wishes.target not in (None, manifest.target):
        raise InputError(f"This model's target is {manifest.target}. Start a new model folder.")
    choose_target(tasks, manifest.target)
    settings = method.Settings.parse({**manifest.settings, **wishes.settings})
    if wishes.preset not in (None, manifest.preset):
        chosen = _chosen(model) | dict(wishes.settings)
        manifest.preset = str(wishes.preset)
        settings = resolve_settings(type(method), manifest.preset, model.target, chosen)
    values, backbone = settings.model_dump(mode="json"), method.context.backbone
    if values["backbone"] != backbone.name:
        backbone = _find(type(method), values)
        values["backbone"] = (method.context.backbone if _same(backbone, model) else backbone).name
    seed = manifest.seed if wishes.seed is None else wishes.seed
    changed = [key for key, value in values.items() if value != getattr(method.settings, key)]
    changed += ["seed"] if seed != manifest.seed else []
    manifest.settings = values
    if changed and isinstance(method, Modular):
        notes.append(f"Every task was learned again, for the new {', '.join(changed)}.")
        anew = manifest.model_copy(
            update={"seed": seed, "revision": backbone.revision, "tasks": {}}
        )
        old = [Task(name, expert.rows) for name, expert in method.experts.items()]
        return Model(anew, backbone, wishes.device, wishes.method), old
    if fixed := [key for key in changed if key not in SCHEDULE]:
        raise InputError(f"A {method.name} model cannot change its {', '.join(fixed)}.")
    method.settings = method.Settings.parse(values)
    return model, []


def _chosen(model: Model) -> dict[str, Any]:
    """The settings that did not come from the model's preset, and so outlast it."""
    if (preset := model.manifest.preset) is None:
        return {}
    given = resolve_settings(type(model.method), preset, model.target, {}).model_dump(mode="json")
    return {key: value for key, value in model.manifest.settings.items() if value != given[key]}


def _same(backbone: Backbone, model: Model) -> bool:
    return backbone.revision == model.manifest.revision


def _find(kind: type[Method], values: dict[str, Any]) -> Backbone:
    """The backbone that `values` names, whose full name is written back into them."""
    backbone = Backbone.find(values["backbone"])
    values["backbone"] = backbone.name
    kind.check(kind.Settings.parse(values), backbone)
    return backbone
