"""The commands that look things up: `data` and `methods`."""

from collections.abc import Mapping
from typing import Annotated, Any, get_args

import typer

from everlearn.cli.options import IgnoredOption, Json, options_of, typed_values
from everlearn.cli.output import out, print_json, print_table
from orchestrator.config import DataConfig
from orchestrator.display import printable, warn
from trainers.data.benchmarks import BENCHMARKS
from trainers.errors import InputError, unknown
from trainers.methods.index import check_preset
from trainers.options import ProtocolName

COUNTS = ("classes", "train", "dev", "test")
FINDINGS = {
    "duplicates": "texts repeated in a split",
    "conflicts": "texts labelled in two ways",
    "leaks": "texts in two splits",
    "tiny_classes": "classes with few rows",
    "unseen_classes": "classes missing from train",
}
Name = Annotated[str | None, typer.Argument(help="Show this method's settings.")]
Preset = Annotated[str, typer.Option(help="The preset whose values to show: small, base or paper.")]


@options_of(DataConfig)
def data(
    as_json: Json = False,
    workspace: IgnoredOption = None,
    preset: IgnoredOption = None,
    **options: Any,
) -> None:
    """Fetch, check and summarise a benchmark or your own files."""
    config = DataConfig.merge(typed_values(options), {})
    if not (config.benchmark or config.data):
        raise InputError(f"Give --data, or --benchmark with one of: {', '.join(BENCHMARKS)}.")
    from orchestrator.plan import DATA_SETTINGS, data_spec
    from trainers.data.audit import summarise
    from trainers.data.load import load_dataset

    for name in config.set.keys() - DATA_SETTINGS:
        raise unknown("setting", name, DATA_SETTINGS)
    summary = summarise(load_dataset(data_spec(config), config.seed, strict=False))
    for note in summary["notes"]:
        warn(note)
    (print_json if as_json else _show_data)(summary)


def methods(
    name: Name = None,
    preset: Preset = "small",
    as_json: Json = False,
    workspace: IgnoredOption = None,
) -> None:
    """List the methods, or show one's settings."""
    check_preset(preset)
    from trainers.methods.registry import all_methods, find_method

    kinds = [find_method(name)] if name else all_methods().values()
    found = {kind.name: _describe_method(kind, preset) for kind in kinds}
    if as_json:
        print_json({"methods": found})
    elif name:
        [(title, method)] = found.items()
        out.print(f"{title}: {method['summary']}\nSource: {method['source']}")
        out.print(f"Family: {method['family']}, for {' or '.join(method['targets'])}")
        out.print(f"Protocols: {', '.join(method['protocols'])}")
        out.print(f"Stores: {method['stores']}\n")
        rows = [[key, str(s["default"]), s["description"]] for key, s in method["settings"].items()]
        print_table(f"Settings, with --preset {preset}", ["Setting", "Value", "Meaning"], rows, 3)
    else:
        _show_methods(found)


def _describe_method(kind: Any, preset: str) -> dict[str, Any]:
    """Describe a method class, with the values that the preset gives its settings."""
    from trainers.methods.presets import resolve_settings

    try:
        values = resolve_settings(kind, preset, kind.targets[0], {}).model_dump(mode="json")
    except InputError:  # a plug-in may leave settings for the user to give
        values = {}
    return {
        "summary": (kind.__doc__ or "").strip().partition("\n")[0],
        **{key: getattr(kind, key, "") for key in ("family", "source", "stores", "targets")},
        "protocols": ["task"] if kind.needs_task else list(get_args(ProtocolName)),
        "settings": {
            key: {
                "default": values.get(key),
                "description": " ".join((f.description or "").split()),
            }
            for key, f in kind.Settings.model_fields.items()
        },
    }


def _show_methods(found: Mapping[str, Any]) -> None:
    for family in sorted({method["family"] for method in found.values()}):
        group = {name: method for name, method in found.items() if method["family"] == family}
        first, *others = (method["settings"] for method in group.values())
        shared = [key for key in first if all(key in settings for settings in others)]
        rows = [
            [name, m["source"], m["stores"], ", ".join(k for k in m["settings"] if k not in shared)]
            for name, m in group.items()
        ]
        title = f"The {family} family. All have the settings {', '.join(shared)}"
        print_table(title, ["Method", "Source", "Stores", "Further settings"], rows, words=4)
    out.print("`everlearn methods NAME` explains a method's settings.")


def _show_data(summary: Mapping[str, Any]) -> None:
    tasks = summary["tasks"]
    rows = [[name, *(task[count] for count in COUNTS)] for name, task in tasks.items()]
    title = f"{summary['name']}, labelled for {summary['target']}"
    print_table(title, ["Task", *map(str.capitalize, COUNTS)], rows)
    findings = [
        [name, meaning, _example(task[kind]["examples"][0]), task[kind]["count"]]
        for name, task in tasks.items()
        for kind, meaning in FINDINGS.items()
        if task[kind]["count"]
    ]
    if findings:
        print_table("Worth a look", ["Task", "Finding", "For example", "Count"], findings, words=3)
    for credit in summary["credits"]:
        line = f"{credit['name']}: {credit['authors']}. Licence: {credit['licence']}."
        out.print(printable(line), soft_wrap=True)


def _example(finding: Mapping[str, Any]) -> str:
    detail = " / ".join(finding.get("labels") or finding.get("splits") or ())
    return (finding.get("text") or finding["class"])[:60] + (f" ({detail[:60]})" if detail else "")
