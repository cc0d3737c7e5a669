"""Finding methods by name, among the built-in ones, installed plug-ins and users' files."""

import importlib
import importlib.util
import inspect
import logging
import pkgutil
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

import trainers.methods
from trainers.errors import InputError, unknown
from trainers.hashing import digest, syntax_digest
from trainers.methods.base import Method
from trainers.methods.index import PLUGIN_GROUP

log = logging.getLogger(__name__)
M = TypeVar("M", bound=type[Method])
_registered: dict[str, dict[str, type[Method]]] = {}  # by module, then by name
relocated: dict[str, str] = {}
"""Maps the path of a user's method file to the path of its copy on this worker machine."""


def register(method: M) -> M:
    """A class decorator that makes a method available under its `name`."""
    _registered.setdefault(method.__module__, {})[method.name] = method
    return method


@cache
def all_methods() -> dict[str, type[Method]]:
    """The built-in methods, and those of packages with an `everlearn.methods` entry point."""
    modules = []
    for point in entry_points(group=PLUGIN_GROUP):
        try:
            modules.append(importlib.import_module(point.module))
        except Exception as error:  # one broken package must not stop the other methods
            cause = f"{type(error).__name__}: {error}"
            log.warning("The methods of %s are left out. %s", point.module, cause)
    built_in = pkgutil.walk_packages(trainers.methods.__path__, "trainers.methods.")
    modules += [importlib.import_module(module.name) for module in built_in]
    found: dict[str, type[Method]] = {}
    for module in reversed(modules):
        for name, kind in _registered.get(module.__name__, {}).items():
            if found.setdefault(name, kind) is not kind:
                log.warning("The name %s is taken: call yours %s:%s.", name, module.__name__, name)
    return dict(sorted(found.items()))


def find_method(reference: str) -> type[Method]:
    """The method that a name, `path/to/file.py:name` or `package.module:name` refers to."""
    place, _, name = reference.rpartition(":")
    methods = _registered.get(_import(place), {}) if place else all_methods()
    for known, method in methods.items():
        if known.lower() == name.lower():
            return method
    if name.endswith(".py"):
        raise InputError(f"Give the method's name after the file's, as in {name}:my-method.")
    error = unknown("method", name, methods)
    if place:
        raise InputError(f"{error} A method in {place} needs @register and a name.")
    raise error


@cache
def plugin_digest(method: type[Method]) -> str | None:
    """A digest of a plug-in's source file or whole package. It is None for a built-in method."""
    top = method.__module__.partition(".")[0]
    if top == "trainers":
        return None
    folders = getattr(sys.modules[top], "__path__", [])
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    return syntax_digest(f.read_text("utf-8") for f in files or [Path(inspect.getfile(method))])


def is_capturable(method: Method) -> bool:
    """Whether a method trains with CUDA graphs by default.

    A plug-in must opt in, since a graph does not run its Python code again.
    """
    return method.context.device.type == "cuda" and not plugin_digest(type(method))


def _import(place: str) -> str:
    """Import a file or a module, and return the module's name."""
    place = relocated.get(place, place)
    try:
        if not place.endswith(".py"):
            return importlib.import_module(place).__name__
        name = f"everlearn_plugin_{digest(Path(place).read_text('utf-8'))}"
        if name not in _registered:
            spec = importlib.util.spec_from_file_location(name, Path(place).resolve())
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        return name
    except (OSError, ImportError, SyntaxError) as error:
        raise InputError(f"Cannot load methods from {place}: {error}") from error
