"""Imports run one way, and the front door is light."""

import ast
import subprocess
import sys
from pathlib import Path

import everlearn

ROOT = Path(__file__).parents[1]
LAYERS = [
    ["trainers.errors", "trainers.hashing", "trainers.options"],
    ["trainers.store.storage"],
    ["trainers.data"],
    [f"trainers.store.{name}" for name in ("stopwatch", "cache", "state", "formats")],
    ["trainers.store.manifest", "trainers.answering"],
    ["trainers.models"],
    ["trainers.methods", "trainers.training"],
    ["trainers.stream", "trainers.testing"],
    ["trainers.store"],
    ["search_spaces"],
    ["orchestrator"],
    ["everlearn.runtime"],
    ["everlearn.loading"],
    ["everlearn.editing"],
    ["everlearn"],
]
"""A module imports from its own layer and those before it. The longest name that fits counts."""
NEVER_IMPORTED = {"orchestrator.tracking.pyfunc_script"}
"""It is saved in MLflow's models, as a user's program on the `everlearn` interface."""


def layer(module):
    fitting = [
        (len(name), number)
        for number, names in enumerate(LAYERS)
        for name in names
        if f"{module}.".startswith(f"{name}.")
    ]
    return max(fitting)[1] if fitting else None


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    wrong = []
    for package in "everlearn", "orchestrator", "search_spaces", "trainers":
        for file in (ROOT / package).rglob("*.py"):
            module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
            for name in imports(file) if module not in NEVER_IMPORTED else ():
                heavy = package == "trainers" and name.split(".")[0] in ("ray", "optuna", "mlflow")
                if heavy or (layer(name) or 0) > layer(module):
                    wrong.append((module, name))
    assert wrong == []


def test_neither_the_package_nor_its_help_loads_a_heavy_library():
    code = """
import sys, everlearn, everlearn.cli.app
everlearn.cli.app.execute(["run", "--help"])
assert not {"torch", "ray", "mlflow", "optuna", "transformers"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_every_public_name_can_be_imported():
    assert all(callable(getattr(everlearn, name)) for name in everlearn.__all__)
