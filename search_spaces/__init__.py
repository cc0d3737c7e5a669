"""Built-in search spaces and study configs, and the loader for these and for users' own."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import yaml

from trainers.data.yaml_limits import check_structure
from trainers.errors import InputError, unknown

Kind = Literal["config", "space", "study"]
FOLDERS = {"space": Path(__file__).parent, "study": Path(__file__).parent / "studies"}
FILE_BYTES = 200_000
WORD_CHARACTERS = 2_000


class _Loader(yaml.SafeLoader):
    """Reads 1e-4 as a number, as YAML 1.2 does, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if twice := [key for key, count in keys.items() if count > 1]:
            raise yaml.YAMLError(f"{twice[0]!r} is given twice")
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes the text that `_Loader` would read as a number."""


_EXPONENT = re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$")
yaml.add_implicit_resolver(
    "tag:yaml.org,2002:float", _EXPONENT, list("-+0123456789"), _Loader, _Dumper
)


def dump(options: dict[str, Any]) -> str:
    """The YAML from which `load` reads these options again."""
    return yaml.dump(options, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def built_in(kind: Kind) -> dict[str, Path]:
    """The built-in files of this kind, by name."""
    files = FOLDERS[kind].glob("*.yaml") if kind in FOLDERS else ()
    return {file.stem: file for file in sorted(files)}


def load(reference: str, kind: Kind) -> dict[str, Any]:
    """Read the options from a YAML file, or from the built-in file of that name."""
    file, known = Path(reference).expanduser(), built_in(kind)
    if not file.is_file():
        if not known or file.suffix or len(file.parts) > 1:
            raise InputError(f"There is no {kind} file {reference}.")
        if reference.lower() not in known:
            raise unknown(kind, reference, known)
        file = known[reference.lower()]
    try:
        found = _parsed(file)
    except Exception as error:  # PyYAML lets its constructors' own errors through, as for !!bool.
        raise InputError(f"Cannot read {reference}: {' '.join(str(error).split())}") from error
    if not isinstance(found, dict):
        raise InputError(f"{reference} must hold options with their values, as in `method: ple`.")
    return {str(key).replace("-", "_"): item for key, item in found.items()}


def _parsed(file: Path) -> Any:
    """Parse a YAML file, after checking that it is not large enough to stall the parser."""
    if file.stat().st_size > FILE_BYTES:
        raise InputError(f"over the limit of {FILE_BYTES:,} bytes.")
    check_structure(content := file.read_bytes())
    # Python takes quadratic time over a long number, and then refuses to print it.
    if any(len(word) > WORD_CHARACTERS for word in re.split(rb"[\s,]", content)):
        raise InputError(f"over the limit of {WORD_CHARACTERS:,} characters in a word.")
    return yaml.load(content, _Loader)
