"""Writes the model card into a model folder's README. Loading a model never reads it."""

import re
from contextlib import suppress

from trainers.store.storage import Store

CARD = "README.md"
START = "<!-- Everlearn rewrites this model card. Put text of your own above or below it. -->"
SOURCES, END = "<!-- What follows outlasts a change. -->", "<!-- End of the model card. -->"
CHANGED = (
    "# An Everlearn model\n\nIt has been changed since it was exported, so its scores no longer "
    "hold, and were removed. `everlearn evaluate` scores it, and `everlearn.json` lists its tasks "
    "and settings. The sources below lack any data that it has learned since."
)


def write_card(folder: Store, scores: str, sources: str) -> bool:
    """Write the model card. Return False, and change nothing, if the user wrote the README."""
    if not folder.exists(CARD):
        folder.write(CARD, f"{START}\n{END}\n".encode())
    return _replace(folder, END, f"{scores}\n\n{SOURCES}\n\n{sources}")


def withdraw_scores(folder: Store) -> None:
    """Remove the scores from the card of a model that has changed, and keep the sources."""
    with suppress(OSError):  # the model is already saved, so this must not fail the command
        _replace(folder, SOURCES, CHANGED)


def _replace(folder: Store, until: str, text: str) -> bool:
    """Replace the README's text between `START` and `until`. Return whether both were found."""
    pattern = f"(?<={re.escape(START)}).*?(?={re.escape(until)})".encode()
    new = f"\n\n{text}\n\n".encode()
    card, found = re.subn(
        pattern, lambda _: new, folder.read(CARD) or b"", count=1, flags=re.DOTALL
    )
    if found:
        folder.write(CARD, card)
    return bool(found)
