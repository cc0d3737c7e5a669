"""Choosing the column for each role, from the user's options and the columns' names."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from trainers.data.files.column_names import (
    LABEL_ROLES,
    TEXT_ROLES,
    Role,
    competing_columns,
    role_from_name,
)
from trainers.data.files.table import NoDataError
from trainers.data.spec import Columns
from trainers.errors import InputError, unknown

Layout = dict[Role, str]
"""The name of the column that has each role."""

_LONGEST_NAME = 1_000


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFKC", name.strip()[:_LONGEST_NAME]).casefold()


@dataclass(frozen=True)
class ReadOptions:
    """The user's column options, and whether labels are required. Every reader receives these."""

    columns: Columns
    needs_labels: bool
    """True when reading labelled examples, and False when reading utterances to predict."""

    @property
    def _explicit_names(self) -> dict[Role, str]:
        """The columns that the user named with options such as `text_column`, by role."""
        names: dict[Role, str | None] = {"text": self.columns.text_column}
        if self.needs_labels:
            names |= {"intent": self.columns.intent_column, "task": self.columns.task_column}
        return {role: name for role, name in names.items() if name is not None}

    def candidates(self, names: Collection[str]) -> dict[Role, tuple[int, list[str]]]:
        """Return, for each role that some name matches, the best rank and the names with it.

        A role for which the user named a column matches only that name, with rank 0.
        """
        explicit = self._explicit_names
        found: dict[Role, tuple[int, list[str]]] = {}
        for role, option in explicit.items():
            normalised = _normalised(option)
            matches = [name for name in names if _normalised(name) == normalised]
            if matches:
                found[role] = 0, [name for name in matches if name.strip() == option] or matches
        taken = {name for _, matches in found.values() for name in matches}
        for name in names:
            usual = role_from_name(name)
            if usual is None or usual[0] in explicit or name in taken:
                continue
            role, rank = usual
            if role not in found or rank < found[role][0]:
                found[role] = rank, [name]
            elif rank == found[role][0]:
                found[role][1].append(name)
        return found

    def layout(self, names: Collection[str]) -> Layout:
        """Choose one column for each role. Raise an error if one is missing or ambiguous.

        If labels are not required, an unambiguous label column is still included, because tags in
        it show that a list in the text column holds tokens.
        """
        found = self.candidates(names)
        for role, option in self._explicit_names.items():
            if role not in found:
                error = unknown("column", option, filter(None, names))
                raise NoDataError(str(error)) if role == "text" else error
        if found.keys().isdisjoint(TEXT_ROLES):
            raise NoDataError(_missing_column_message("text", names))
        if self.needs_labels and found.keys().isdisjoint(LABEL_ROLES):
            raise InputError(_missing_column_message("intent", names))
        layout = {}
        for role, (_, matches) in found.items():
            usable = role in TEXT_ROLES or (role in LABEL_ROLES and len(matches) == 1)
            if not (self.needs_labels or usable):
                continue
            if role == "text" and role not in self._explicit_names:
                taken = {name for _, others in found.values() for name in others}
                unused = [name for name in names if name not in taken]
                matches = matches + competing_columns(matches[0], unused)
            if len(matches) > 1:
                fix = "Rename one"
                if role in ("text", "intent", "task"):
                    fix += f", or choose with --set {role}_column=NAME"
                raise InputError(f"the {role} could be in any of {_listed(matches)}. {fix}.")
            layout[role] = matches[0]
        return layout


def _missing_column_message(role: Literal["text", "intent"], names: Collection[str]) -> str:
    usual = {"text": "text, utterance, sentence or query", "intent": "intent, label or category"}
    return (
        f"no {role} column among {_listed(names)}. "
        f"Call it {usual[role]}, or name it with --set {role}_column=NAME."
    )


def _listed(names: Collection[str]) -> str:
    shown = [repr(name.strip()[:40]) for name in names if name.strip()]
    return ", ".join(shown[:20]) + (" and more" if len(shown) > 20 else "")
