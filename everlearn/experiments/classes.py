"""A method's class as a reference that workers can load, wherever the class was defined.

One from a notebook or a script becomes a file: its source, after that of all it uses from there.
A file has a digest, travels to a cluster and goes into a model folder, none of which a pickle does.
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
    _check(parts, method)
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
        for dotted in re.findall(r"\w+(?:\.\w+)+", source):  # as after `import a.b`
            for inner in accumulate(dotted.split("."), "{}.{}".format):
                if "." in inner and inner in sys.modules:
                    parts[inner] = f"__import__({inner!r})"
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
    """The definition that holds its code. For a class without any, the latest of that name."""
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


def _values(thing: Any) -> Any:
    """The plain values of a class or a function, which the source alone may not give back."""
    if inspect.isfunction(thing):
        return _values([thing.__defaults__, thing.__kwdefaults__])
    if inspect.isclass(thing) and thing.__module__ == "__main__":
        fields = {name: field.default for name, field in getattr(thing, "model_fields", {}).items()}
        own = {
            name: value
            for name, value in vars(thing).items()
            if name == "__init__" or not name.startswith("_")
        }
        return _values([fields, own, thing.__bases__])
    if isinstance(thing, dict):
        return {key: _values(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return list(map(_values, thing))
    return repr(thing) if isinstance(thing, int | float | str) else None


def _check(parts: dict[str, str], method: type) -> None:
    """Refuse if the file would define something else than the caller has."""
    rebuilt: dict[str, Any] = {"__name__": "__main__"}
    exec("\n".join(parts.values()), rebuilt)
    given = vars(sys.modules["__main__"]) | {method.__name__: method}
    for name in parts.keys() & given.keys():
        if _values(rebuilt[name]) != _values(given[name]):
            raise InputError(
                f"{name}, or a value that it was defined with, has changed since. "
                f"Run its definition again. {ADVICE}"
            )


def _globals(scope: symtable.SymbolTable) -> Iterator[str]:
    for symbol in scope.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _globals(inner)
