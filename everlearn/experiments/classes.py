"""Turns a method class into a reference that worker processes can import.

A class that was defined in a notebook or a script is written to a file, after the source of
everything that it uses from there. Unlike a pickle, a file has a stable digest, can be sent to a
cluster, and can be copied into a model folder.
"""

import ast
import inspect
import linecache
import re
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

from trainers.errors import InputError
from trainers.hashing import digest
from trainers.store.storage import Store

ADVICE = "Put the method into a file, and give it as 'FILE.py:NAME'."


def reference(method: type, folder: Store) -> str:
    """Return the value of `--method` for a class, writing its source into `folder` if needed."""
    name, module = getattr(method, "name", None), method.__module__
    if not isinstance(name, str):
        raise InputError(f"{method.__name__} is no method: it needs a base class and a `name`.")
    if module.partition(".")[0] == "trainers":
        return name
    if module != "__main__":
        is_standalone_file = not sys.modules[module].__package__
        return f"{inspect.getfile(method) if is_standalone_file else module}:{name}"
    parts: dict[str, str] = {}
    _add_definition(method.__name__, method, parts)
    _check_reproduces(parts, method)
    registration = (
        f"import trainers.methods.registry\n\ntrainers.methods.registry.register({method.__name__})"
    )
    source = "\n\n".join([*parts.values(), registration]) + "\n"
    folder.write(file := f"{digest(source)}.py", source.encode())
    return f"{folder.path(file)}:{name}"


def _add_definition(name: str, value: Any, parts: dict[str, str]) -> None:
    """Add to `parts` the statement that defines `name`, after the statements that it depends on."""
    module, known_as = getattr(value, "__module__", ""), getattr(value, "__name__", name)
    if inspect.ismodule(value):
        parts[name] = f"import {value.__name__} as {name}"
    elif module == "__main__" and (inspect.isclass(value) or inspect.isfunction(value)):
        parts[name], source = "", _source(value)  # the placeholder stops circular references
        namespace = vars(sys.modules["__main__"])
        for used in _global_names(symtable.symtable(source, name, "exec")):
            if used in namespace and used not in (*parts, known_as) and not used.startswith("__"):
                _add_definition(used, namespace[used], parts)
        for dotted in re.findall(r"\w+(?:\.\w+)+", source):  # submodules, as from `import a.b`
            for inner in accumulate(dotted.split("."), "{}.{}".format):
                if "." in inner and inner in sys.modules:
                    parts[inner] = f"__import__({inner!r})"
        del parts[name]  # so that it is inserted again after its dependencies
        parts[name] = source + f"\n{name} = {known_as}" * (name != known_as)
    elif found := _import_of(value, module, known_as, name):
        parts[name] = f"{found} as {name}"
    else:
        with suppress(ValueError, SyntaxError):
            if ast.literal_eval(repr(value)) == value:
                parts[name] = f"{name} = {value!r}"
                return
        raise InputError(f"The method uses {name}, whose value cannot be written down. {ADVICE}")


def _import_of(value: Any, own_module: str, *names: str) -> str | None:
    """Return a statement that imports `value` by one of `names`, or None if no module has it.

    Its own module is tried first, and then every other loaded module.
    """
    if isinstance(value, int | float | str | tuple | list | dict | set | None):
        return None
    for module in own_module, *sorted(sys.modules):
        members = getattr(sys.modules.get(module), "__dict__", {}) if module != "__main__" else {}
        for name in names:
            if members.get(name) is value:
                return f"from {module} import {name}"
    return None


def _source(value: Any) -> str:
    """Return the source of a class or a function from the script or the notebook's cells.

    It is found through its code objects. For a class without methods, the latest definition of that
    name is taken.
    """
    members = vars(value).values() if inspect.isclass(value) else [inspect.unwrap(value)]
    codes = [each.__code__ for each in members if inspect.isfunction(each)]
    codes = [code for code in codes if code.co_qualname.partition(".")[0] == value.__qualname__]
    script = getattr(sys.modules["__main__"], "__file__", None)
    cells = [name for name, entry in linecache.cache.items() if entry[1:2] == (None,)]
    for file in [codes[0].co_filename] if codes else [script] if script else reversed(cells):
        lines, nodes = linecache.getlines(file), []
        with suppress(SyntaxError):
            nodes = ast.parse("".join(lines)).body
        for node in reversed(nodes):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__qualname__:
                first, last = min(n.lineno for n in (node, *node.decorator_list)), node.end_lineno
                if not codes or first <= codes[0].co_firstlineno <= (last or first):
                    return "".join(lines[first - 1 : last]).rstrip()
    raise InputError(
        f"{value.__qualname__} is not at the top level of a cell or a script. {ADVICE}"
    )


def _plain_values(thing: Any) -> Any:
    """Collect the plain attributes and default values of a class or function, for comparison.

    Running its source again gives other values if a global has changed since it was defined.
    """
    if inspect.isfunction(thing):
        return _plain_values([thing.__defaults__, thing.__kwdefaults__])
    if inspect.isclass(thing) and thing.__module__ == "__main__":
        fields = {name: field.default for name, field in getattr(thing, "model_fields", {}).items()}
        own = {
            name: value
            for name, value in vars(thing).items()
            if name == "__init__" or not name.startswith("_")
        }
        return _plain_values([fields, own, thing.__bases__])
    if isinstance(thing, dict):
        return {key: _plain_values(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return list(map(_plain_values, thing))
    return repr(thing) if isinstance(thing, int | float | str) else None


def _check_reproduces(parts: dict[str, str], method: type) -> None:
    """Raise `InputError` if running `parts` would not define what the caller has in memory."""
    rebuilt: dict[str, Any] = {"__name__": "__main__"}
    exec("\n".join(parts.values()), rebuilt)
    given = vars(sys.modules["__main__"]) | {method.__name__: method}
    for name in parts.keys() & given.keys():
        if _plain_values(rebuilt[name]) != _plain_values(given[name]):
            raise InputError(
                f"{name}, or a value that it was defined with, has changed since. "
                f"Run its definition again. {ADVICE}"
            )


def _global_names(scope: symtable.SymbolTable) -> Iterator[str]:
    """Yield the global names that a scope and its nested scopes refer to."""
    for symbol in scope.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _global_names(inner)
