"""The names that splits go by, in columns, sheets and file names."""

import re
from collections import defaultdict
from collections.abc import Iterable

from trainers.data.task import Split

SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "devel": "dev",
    "development": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "eval": "dev",
    "test": "test",
    "testing": "test",
}

_SPLIT = f"(?P<split>{'|'.join(SPLITS)})(?:[-_. ]?(?:set|data|split))?"
_SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?$")
_NAMES = (f"(?P<rest>){_SPLIT}", f"(?P<rest>.+)[-_. ]{_SPLIT}", f"{_SPLIT}[-_. ](?P<rest>.+)")


def without_shard(name: str) -> str:
    return _SHARD.sub("", name)


def parse_name(name: str) -> tuple[str, Split | None]:
    """`bank_train` gives ("bank", "train"), `Valid` ("", "dev") and `bank` ("bank", None)."""
    name = without_shard(name.strip())
    for pattern in _NAMES:
        if match := re.fullmatch(pattern, name, re.IGNORECASE | re.ASCII):
            return match["rest"].strip("-_. "), SPLITS[match["split"].lower()]
    return name, None


def splits_among(names: Iterable[str]) -> dict[str, Split]:
    """`bank_train` is a split only beside another such as `bank_test`: `speed_test` is none."""
    families: dict[str, dict[str, Split]] = defaultdict(dict)
    for name in names:
        rest, split = parse_name(name)
        if split:
            families[rest][name] = split
    return {
        name: split
        for rest, family in families.items()
        if not rest or len(set(family.values())) > 1
        for name, split in family.items()
    }


def split_in(name: str) -> Split | None:
    return parse_name(name)[1]
