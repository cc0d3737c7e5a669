"""Limits on YAML nesting and aliases, with which a small file could expand to a huge one."""

import yaml

from trainers.errors import InputError

ALIASES = 100
ALIASED_CHARACTERS = 1_000_000
DEPTH = 50

# This loader reads every scalar as a string, so `yes` and `007` stay as they were written.
BaseLoader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def check_structure(content: str | bytes) -> None:
    """Raise `InputError` if the YAML is nested too deeply or its aliases repeat too much.

    The sizes are added up from the parser's events, so no alias is expanded.
    """
    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    aliases = aliased_size = total = 0
    for event in yaml.parse(content, BaseLoader):
        match event:
            case yaml.ScalarEvent():
                anchor_sizes[event.anchor] = 1 + len(event.value)
                total += anchor_sizes[event.anchor]
            case yaml.CollectionStartEvent():
                # An alias to a collection that is still open is a cycle, so it must be too large.
                anchor_sizes[event.anchor] = ALIASED_CHARACTERS + 1
                open_collections.append((event.anchor, total))
                total += 1
            case yaml.CollectionEndEvent():
                anchor, start = open_collections.pop()
                anchor_sizes[anchor] = total - start
            case yaml.AliasEvent():
                size = anchor_sizes.get(event.anchor, 0)
                aliases, aliased_size, total = aliases + 1, aliased_size + size, total + size
        if len(open_collections) > DEPTH:
            raise InputError(f"over the limit of {DEPTH} levels of nesting.")
        if aliases > ALIASES or aliased_size > ALIASED_CHARACTERS:
            raise InputError(
                f"over the limit of {ALIASES} YAML aliases, which together may repeat "
                f"{ALIASED_CHARACTERS:,} characters."
            )
