"""Which column holds what, judged by the columns' names."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from trainers.data.files.table import NoDataError
from trainers.data.spec import Columns
from trainers.errors import InputError, unknown

Role = Literal["text", "intent", "task", "split", "tokens", "slots"]
TEXTS: tuple[Role, ...] = ("text", "tokens")
LABELS: tuple[Role, ...] = ("intent", "slots")

_TEXT = "(text|utterance|sentence|query|querie)s?"
_OTHER_TEXT = "(utt|question|message|phrase|example|input|prompt|instruction)s?"
_LABEL = "(label|category|categorie)s?"
_ANY_LABEL = f"(intents?|{_LABEL}|class|classes)"
_NAMED = " ?(name|text|str|string)s?"
_QUALIFIED = r"(\w+ ){0,2}"
_NUMBERED = r"( \d+| [a-z]{2}(?<!id)(?<!no)(?<!nr))?"  # sentence1, text_en; not text_id

COMPOUND = 4
# A name takes the first pattern it fits, and the column of lowest rank takes the role. So
# `intent` beats `category`, and `label_text` beats `label`, which then holds only its number.
_PATTERNS: tuple[tuple[Role, int, str], ...] = (
    ("slots", 0, "(slot|ner|bio|bioes|iob|iob2|entity) ?(tag|label)s?|bio|bioes|iob|seq out"),
    ("slots", 1, "slots|entities|spans|ner"),
    ("slots", 2, "tags"),
    ("tokens", 0, "tokens|words|seq in"),
    ("task", 0, f"tasks?({_NAMED})?"),
    ("split", 0, f"((data|dataset) ?)?(split|partition)s?({_NAMED})?"),
    ("text", 0, f"{_TEXT}( ?text)?"),
    ("intent", 0, f"intents?({_NAMED}| ?labels?)"),
    ("intent", 1, "intents?"),
    ("intent", 2, _LABEL + _NAMED),
    ("intent", 3, _LABEL),
    ("intent", COMPOUND, f"{_QUALIFIED}{_ANY_LABEL}({_NAMED})?{_NUMBERED}"),
    ("intent", COMPOUND + 1, f"{_ANY_LABEL} ?(id|code)s?"),
    ("text", COMPOUND, f"{_QUALIFIED}({_TEXT}|{_OTHER_TEXT})( string| content)?{_NUMBERED}"),
)


@lru_cache(maxsize=4096)
def _usual_role(name: str) -> tuple[Role, int] | None:
    if len(name) > 100:
        return None
    name = re.sub(r"\(.*\)|\[.*\]", "", unicodedata.normalize("NFKC", name))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", name)
    for spelling in (spaced, name):
        words = " ".join(re.findall(r"[^\W_]+", spelling.casefold()))
        for role, rank, pattern in _PATTERNS:
            if re.fullmatch(pattern, words):
                return role, rank
    return None


def _loose(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


@dataclass(frozen=True)
class Wanted:
    """What a reader is to look for."""

    columns: Columns
    labels: bool

    @property
    def _options(self) -> dict[Role, str]:
        options: dict[Role, str | None] = {"text": self.columns.text_column}
        if self.labels:
            options |= {"intent": self.columns.intent_column, "task": self.columns.task_column}
        return {role: name for role, name in options.items() if name is not None}

    def candidates(self, names: Collection[str]) -> dict[Role, tuple[int, list[str]]]:
        """For each role that some name fits, the best rank and the names that have it."""
        options = self._options
        found: dict[Role, tuple[int, list[str]]] = {}
        for role, option in options.items():
            alike = [name for name in names if _loose(name) == _loose(option)]
            if alike:
                found[role] = 0, [name for name in alike if name.strip() == option] or alike
        taken = {name for _, alike in found.values() for name in alike}
        for name in names:
            usual = _usual_role(name)
            if usual is None or usual[0] in options or name in taken:
                continue
            role, rank = usual
            if role not in found or rank < found[role][0]:
                found[role] = rank, [name]
            elif rank == found[role][0]:
                found[role][1].append(name)
        return found

    def layout(self, names: Collection[str]) -> dict[Role, str]:
        """The column of each role, or an error if one is missing or could be either of two."""
        found = self.candidates(names)
        for role, option in self._options.items():
            if role not in found:
                error = unknown("column", option, filter(None, names))
                raise NoDataError(str(error)) if role == "text" else error
        if found.keys().isdisjoint(TEXTS):
            raise NoDataError(_missing("text", names))
        if self.labels and found.keys().isdisjoint(LABELS):
            raise InputError(_missing("intent", names))
        layout = {}
        for role, (_, alike) in found.items():
            if not self.labels and role not in TEXTS:
                continue
            if len(alike) > 1:
                fix = "Rename one"
                if role in ("text", "intent", "task"):
                    fix += f", or choose with --set {role}_column=NAME"
                raise InputError(f"the {role} could be in any of {_listed(alike)}. {fix}.")
            layout[role] = alike[0]
        return layout


def _missing(role: Literal["text", "intent"], names: Collection[str]) -> str:
    usual = {"text": "text, utterance, sentence or query", "intent": "intent, label or category"}
    return (
        f"no {role} column among {_listed(names)}. "
        f"Call it {usual[role]} in a header row, or name it with --set {role}_column=NAME."
    )


def _listed(names: Collection[str]) -> str:
    shown = [repr(name.strip()[:40]) for name in names if name.strip()]
    return ", ".join(shown[:20]) + (" and more" if len(shown) > 20 else "")
