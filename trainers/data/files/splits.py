"""Recognising the names of splits in columns, sheets and file names."""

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

# A split's name with an optional ending, as in `test`, `testset` or `train_data`.
_SPLIT = f"(?P<split>{'|'.join(SPLITS)})(?:[-_. ]?(?:set|data|split))?"
# The ending of a Hugging Face shard, as in `train-00000-of-00002`, with an optional hash.
_SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?$")
# The split is the whole name, its end (`bank_train`) or its start (`train_bank`).
_NAME_PATTERNS = (
    f"(?P<rest>){_SPLIT}",
    f"(?P<rest>.+)[-_. ]{_SPLIT}",
    f"{_SPLIT}[-_. ](?P<rest>.+)",
)


def without_shard(name: str) -> str:
    return _SHARD.sub("", name)


def parse_split_name(name: str) -> tuple[str, Split | None]:
    """Return the rest of a name, and the split that the name mentions.

    `bank_train` gives ("bank", "train"), `Valid` gives ("", "dev") and `bank` gives ("bank", None).
    """
    name = without_shard(name.strip())
    for pattern in _NAME_PATTERNS:
        if match := re.fullmatch(pattern, name, re.IGNORECASE | re.ASCII):
            return match["rest"].strip("-_. "), SPLITS[match["split"].lower()]
    return name, None


def splits_among(names: Iterable[str]) -> dict[str, Split]:
    """Return the names that are splits, each with its split.

    A name such as `bank_train` counts only if another split such as `bank_test` is present, so that
    `speed_test` alone is not taken for one.
    """
    by_rest: dict[str, dict[str, Split]] = defaultdict(dict)
    for name in names:
        rest, split = parse_split_name(name)
        if split:
            by_rest[rest][name] = split
    return {
        name: split
        for rest, group in by_rest.items()
        if not rest or len(set(group.values())) > 1
        for name, split in group.items()
    }


def split_from_name(name: str) -> Split | None:
    return parse_split_name(name)[1]
