"""The usual names of columns, and the role (text, intent and so on) that each one suggests."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

Role = Literal["text", "intent", "task", "split", "tokens", "slots", "markup"]
"""What a column holds. A markup column, like MASSIVE's `annot_utt`, has slots inside the text."""
TEXT_ROLES: tuple[Role, ...] = ("text", "tokens", "markup")
LABEL_ROLES: tuple[Role, ...] = ("intent", "slots", "markup")

_LONGEST_NAME = 100

# The patterns below match a name after `_words` has made it lower-case words with spaces between.
_TEXT = "(text|utterance|sentence|query|querie)s?"
_OTHER_TEXT = "(utt|question|message|phrase|example|input|prompt|instruction|pattern)s?"
_ANY_TEXT = f"({_TEXT}|{_OTHER_TEXT})"
_LABEL = "(label|category|categorie)s?"
_ANY_LABEL = f"(intents?|{_LABEL}|class|classes)"
# The ending of `intent_name` or `label_text`.
_NAME_SUFFIX = " ?(name|text|str|string)s?"
# Up to two words in front, as in `gold_label`.
_QUALIFIERS = r"(\w+ ){0,2}"
# An optional number or language code, as in `sentence1` and `text_en`, but not `text_id`.
_VARIANT_SUFFIX = r"( \d+| [a-z]{2}(?<!id)(?<!no)(?<!nr))?"
_TEXT_ENDING = f"{_ANY_TEXT}( string| content)?{_VARIANT_SUFFIX}"
_USER = "user|customer|client|caller|human|training|train|test|sample|raw|original|full|search"
# Names that clearly mean what the user said, such as `customer_message`.
_USERS_TEXT = re.compile(f"(({_USER}|{_ANY_TEXT}) )*{_TEXT_ENDING}")
# Words that mark a column of a bot's replies.
_REPLY = re.compile(
    r"\b(response|reply|replie|answer|output|(chat)?bot|system|assistant|agent)s?\b"
)
# An identifier column, pandas' `Unnamed: 0`, or a column without a name.
_ROW_NUMBER = re.compile(r"(.* )?(id|idx|index|no|nr|number)|(unnamed \d+)?")

WEAK_RANK = 4
"""A name of this rank or higher, such as `ticket_text`, is only weak evidence of its role."""

# Each entry is a role, a rank and a pattern. A name gets the first entry that it matches, and a
# role goes to the column with the lowest rank. For example, `intent` is preferred to `category`,
# and `label_text` to `label`, which in such a table holds only the class number.
_PATTERNS: tuple[tuple[Role, int, str], ...] = (
    ("slots", 0, "(slot|ner|bio|bioes|iob|iob2|entity) ?(tag|label)s?|bio|bioes|iob|seq out"),
    ("slots", 1, "slots|entities|spans|ner"),
    ("slots", 2, "tags"),
    ("tokens", 0, "tokens|words|seq in"),
    ("markup", 0, "annot utt"),
    ("task", 0, f"tasks?({_NAME_SUFFIX})?"),
    ("split", 0, f"((data|dataset) ?)?(split|partition)s?({_NAME_SUFFIX})?"),
    ("text", 0, f"{_TEXT}( ?text)?"),
    ("intent", 0, f"intents?({_NAME_SUFFIX}| ?labels?)"),
    ("intent", 1, "intents?"),
    ("intent", 2, _LABEL + _NAME_SUFFIX),
    ("intent", 3, _LABEL),
    ("intent", WEAK_RANK, f"{_QUALIFIERS}{_ANY_LABEL}({_NAME_SUFFIX})?{_VARIANT_SUFFIX}"),
    ("intent", WEAK_RANK + 1, f"{_ANY_LABEL} ?(id|code)s?"),
    ("intent", WEAK_RANK + 2, "tag"),
    ("text", WEAK_RANK, _QUALIFIERS + _TEXT_ENDING),
)
# All the patterns in one expression, where the group `n3` matches entry 3.
_ANY_PATTERN = re.compile(
    "|".join(f"(?P<n{number}>{pattern})" for number, (_, _, pattern) in enumerate(_PATTERNS))
)


def _words(name: str) -> str:
    """Normalise a name to lower-case words. For example, `queryText (EN)` gives "query text"."""
    name = unicodedata.normalize("NFKC", name[:_LONGEST_NAME])
    without_brackets = re.sub(r"\(.*\)|\[.*\]", "", name)
    camel_case_split = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", without_brackets)
    return " ".join(re.findall(r"[^\W_]+", camel_case_split.casefold()))


@lru_cache(maxsize=4096)
def role_from_name(name: str) -> tuple[Role, int] | None:
    """Return the role and rank that a column's name suggests, or None if it suggests none.

    A column of a bot's replies, such as `response_text`, is never taken for the text.
    """
    if len(name) > _LONGEST_NAME:
        return None
    # The lower-case form is tried too, in case the capitals do not mark the starts of words.
    for words in map(_words, dict.fromkeys((name, name.lower()))):
        if match := _ANY_PATTERN.fullmatch(words):
            role, rank, _ = _PATTERNS[int(str(match.lastgroup)[1:])]
            return None if role == "text" and _REPLY.search(words) else (role, rank)
    return None


def competing_columns(text: str, others: list[str]) -> list[str]:
    """Return the columns among `others` that could hold the utterances instead of `text`.

    If the text column has a vague name, such as `canned_message`, any column with an unknown name
    competes with it, except for identifiers and replies.
    """
    if role_from_name(text) != ("text", WEAK_RANK) or _USERS_TEXT.fullmatch(_words(text)):
        return []
    unknown_use = ((name, _words(name)) for name in others if not role_from_name(name))
    return [
        name
        for name, words in unknown_use
        if not (_ROW_NUMBER.fullmatch(words) or _REPLY.search(words))
    ]
