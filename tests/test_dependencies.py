"""`pyproject.toml` against what the code imports, and the versions known to work or to fail."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
OWN = {"everlearn", "orchestrator", "search_spaces", "trainers"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def specifiers(lines):
    return {canonicalize_name(each.name): each.specifier for each in map(Requirement, lines)}


REQUIRED = specifiers(PROJECT["dependencies"])
WITH_S3 = REQUIRED | specifiers(PROJECT["optional-dependencies"]["s3"])


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    files = [file for package in OWN for file in (ROOT / package).rglob("*.py")]
    imported = {name for file in files for name in imported_packages(file)}
    providers = packages_distributions()
    undeclared = {
        name
        for name in imported - OWN - sys.stdlib_module_names
        if not REQUIRED.keys() & map(canonicalize_name, providers.get(name, ()))
    }
    assert not undeclared


@pytest.mark.parametrize(
    ("name", "failing"),
    [("python-calamine", "0.3.2"), ("sqlalchemy", "2.0.45"), ("boto3", "1.27.1")],
)
def test_versions_that_fail_are_not_allowed(name, failing):
    assert failing not in WITH_S3[name]


def test_the_pinned_versions_are_allowed():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = specifiers(line for line in lines if not line.startswith("#"))
    for name, allowed in WITH_S3.items():
        [pin] = pins[name]
        assert pin.version in allowed, name


def test_the_light_install_asks_for_the_same_versions():
    lines = (ROOT / "requirements-serve.txt").read_text().splitlines()
    light = specifiers(line for line in lines if not line.startswith("#"))
    assert light.items() <= REQUIRED.items() and "torch" not in light
