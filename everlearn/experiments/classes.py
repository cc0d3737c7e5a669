"""A method's class as a reference that workers can load, wherever the class was defined.

One from a notebook or a script becomes a file: its source, after that of all it uses from there.
A file has a digest, travels to a cluster and goes into a model folder, none of which a pickle does.
"""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from trainers.errors import InputError
from trainers.hashing import digest
from trainers.store.storage import Store

ADVICE = "Put the method into a file, and give it as 'FILE.py:NAME'."


def reference(method: type, folder: Store) -> str:
    """What `--method` would take. A new file is written into `folder`."""
    name, module = getattr(method, "name", None), method.__module__
    if not isinstance(name, str):
        raise InputError(f"{method.__name__} is no method: it needs a base class and a `name`.")
    if module.partition(".")[0] == "trainers":
        return name
    if module != "__main__":
        alone = not sys.modules[module].__package__
        return f"{inspect.getfile(method) if alone else module}:{name}"
    parts: dict[str, str] = {}
    _define(method.__name__, method, parts)
    enrol = (
        f"import trainers.methods.registry\n\ntrainers.methods.registry.register({method.__name__})"
    )
    source = "\n\n".join([*parts.values(), enrol]) + "\n"
    folder.write(file := f"{digest(source)}.py", source.encode())
    return f"{folder.path(file)}:{name}"


def _define(name: str, value: Any, parts: dict[str, str]) -> None:
    """Add the statement that binds `name`, after those that it needs."""
    module, known_as = getattr(value, "__module__", ""), getattr(value, "__name__", name)
    if inspect.ismodule(value):
        parts[name] = f"import {value.__name__} as {name}"
    elif module == "__main__" and (inspect.isclass(value) or inspect.isfunction(value)):
        parts[name], source = "", _source(value)
        namespace = vars(sys.modules["__main__"])
        for used in _globals(symtable.symtable(source, name, "exec")):
            if used in namespace and used not in (*parts, known_as) and not used.startswith("__"):
                _define(used, namespace[used], parts)
        del parts[name]
        parts[name] = source + f"\n{name} = {known_as}" * (name != known_as)
    elif found := _import_of(value, module, known_as, name):
        parts[name] = f"{found} as {name}"
    else:
        with suppress(ValueError, SyntaxError):
            if ast.literal_eval(repr(value)) == value:
                parts[name] = f"{name} = {value!r}"
                return
        raise InputError(f"The method uses {name}, whose value cannot be written down. {ADVICE}")


def _import_of(value: Any, *names: str) -> str | None:
    """From its own module, or else from any that has it under the same name."""
    if isinstance(value, int | float | str | tuple | list | dict | set | None):
        return None
    own, *called = names
    for module in own, *sorted(sys.modules):
        held = getattr(sys.modules.get(module), "__dict__", {}) if module != "__main__" else {}
        for name in called:
            if held.get(name) is value:
                return f"from {module} import {name}"
    return None


def _source(value: Any) -> str:
    """Of the latest definition of that name, in the cell that holds its code, or else in any."""
    members = vars(value).values() if inspect.isclass(value) else [inspect.unwrap(value)]
    files = [each.__code__.co_filename for each in members if inspect.isfunction(each)]
    script = getattr(sys.modules["__main__"], "__file__", None)
    cells = [name for name, entry in linecache.cache.items() if entry[1:2] == (None,)]
    for file in *files, *([script] if script else reversed(cells)):
        lines = linecache.getlines(file)
        with suppress(SyntaxError):
            for node in reversed(ast.parse("".join(lines)).body):
                if (
                    isinstance(node, ast.ClassDef | ast.FunctionDef)
                    and node.name == value.__qualname__
                ):
                    first = min(part.lineno for part in (node, *node.decorator_list))
                    return "".join(lines[first - 1 : node.end_lineno]).rstrip()
    raise InputError(
        f"{value.__qualname__} is not at the top level of a cell or a script. {ADVICE}"
    )


def _globals(scope: symtable.SymbolTable) -> Iterator[str]:
    for symbol in scope.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _globals(inner)
