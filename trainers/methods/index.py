"""The names of the built-in methods and of their settings, parsed from their source code.

Importing a method loads torch, which is slow. This index lets the command line report a misspelt
name without that wait.
"""

import ast
from collections.abc import Collection, Iterator
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from trainers.errors import unknown

PLUGIN_GROUP = "everlearn.methods"
PRESETS = ("small", "base", "paper")


def setting_names(reference: str) -> tuple[str, list[str]]:
    """Return the name of the method that `reference` refers to, and its settings' names."""
    if reference.lower() in (index := built_in()):
        return reference.lower(), index[reference.lower()]
    if (
        ":" not in reference
        and not reference.endswith(".py")
        and not entry_points(group=PLUGIN_GROUP)
    ):
        raise unknown("method", reference, index)
    from trainers.methods.registry import find_method

    kind = find_method(reference)
    return kind.name, list(kind.Settings.model_fields)


def check_preset(preset: str) -> None:
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)


@cache
def built_in() -> dict[str, list[str]]:
    """Map each built-in method's name to the names of its settings."""
    modules = (ast.parse(file.read_bytes()) for file in Path(__file__).parent.rglob("*.py"))
    classes = {n.name: n for module in modules for n in module.body if isinstance(n, ast.ClassDef)}

    def statements(name: str) -> Iterator[ast.stmt]:
        """Yield the statements in a class's body, then those of its base classes."""
        if node := classes.get(name):
            yield from node.body
            for base in node.bases:
                yield from statements(ast.unparse(base))

    found = {}
    for name, node in classes.items():
        if "register" in map(ast.unparse, node.decorator_list):
            body = list(statements(name))
            settings = statements(ast.unparse(_value(body, "Settings")))
            fields = [ast.unparse(s.target) for s in settings if isinstance(s, ast.AnnAssign)]
            found[ast.literal_eval(_value(body, "name"))] = list(dict.fromkeys(fields))
    return dict(sorted(found.items()))


def _value(body: Collection[ast.stmt], name: str) -> ast.expr:
    """Return the expression that is first assigned to `name` in the statements."""
    return next(
        each.value
        for each in body
        if isinstance(each, ast.Assign | ast.AnnAssign) and each.value
        if ast.unparse(each.target if isinstance(each, ast.AnnAssign) else each.targets[0]) == name
    )
