"""The model card in a folder's README. It is no part of the model, and nothing reads it."""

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
    """False if the README is the user's own, which is then left alone."""
    if not folder.exists(CARD):
        folder.write(CARD, f"{START}\n{END}\n".encode())
    return _replace(folder, END, f"{scores}\n\n{SOURCES}\n\n{sources}")


def withdraw_scores(folder: Store) -> None:
    """They were those of another model. The credits and licences stay."""
    with suppress(OSError):  # the model is saved, whatever becomes of its card
        _replace(folder, SOURCES, CHANGED)


def _replace(folder: Store, until: str, text: str) -> bool:
    pattern = f"(?<={re.escape(START)}).*?(?={re.escape(until)})".encode()
    new = f"\n\n{text}\n\n".encode()
    card, found = re.subn(
        pattern, lambda _: new, folder.read(CARD) or b"", count=1, flags=re.DOTALL
    )
    if found:
        folder.write(CARD, card)
    return bool(found)
