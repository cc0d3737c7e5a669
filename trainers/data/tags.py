"""Converting BIO or BIOES tags, one for each token, into slots."""

from collections.abc import Sequence

from trainers.data.task import Example, Slot
from trainers.errors import InputError

_OPENING, _CONTINUING, _CLOSING = set("BSU"), set("IEL"), set("ESLU")


def example_from_tags(
    tokens: Sequence[str], tags: Sequence[str], intent: str | None = None
) -> Example:
    """Build an example whose text is the tokens joined by spaces, with the tagged slots.

    As in conlleval, an `I-` tag that does not continue a slot opens one. `L-` and `U-` are the
    BILOU scheme's names for `E-` and `S-`. Prefixes may be in either letter case.
    """
    if len(tokens) != len(tags):
        raise InputError(f"There are {len(tokens)} words but {len(tags)} tags.")
    text = " ".join(tokens)
    spans: list[tuple[str, int, int]] = []
    open_name, start = None, 0
    for token, tag in zip(tokens, tags, strict=True):
        prefix, name = _parse_tag(tag)
        end = start + len(token)
        if name:
            first = spans.pop()[1] if prefix in _CONTINUING and name == open_name else start
            spans.append((name, first, end))
        open_name = None if prefix in _CLOSING else name
        start = end + 1
    slots = tuple(Slot(name, text[start:end], start, end) for name, start, end in spans)
    return Example(text, intent, slots)


def _parse_tag(tag: str) -> tuple[str, str]:
    """Split `B-city` into ("B", "city"). The tag `O` has an empty name."""
    prefix, _, name = tag.partition("-")
    if tag.upper() == "O" or (name and prefix.upper() in _OPENING | _CONTINUING):
        return prefix.upper(), name
    raise InputError(f"{tag!r} is not a BIO or BIOES tag, such as O, B-city or I-city.")
