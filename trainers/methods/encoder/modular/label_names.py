"""Using the names of intents as extra training examples."""

import re
from collections import Counter
from collections.abc import Collection

from trainers.data.task import Example, Rows


def name_examples(intents: Collection[str]) -> Rows:
    """Make an example from each intent's name, if its letters tell it from the other names.

    Names such as `007`, or `LABEL_7` beside `LABEL_8`, are skipped.
    """
    spelled = {intent: spell(intent) for intent in intents}
    letters = {intent: "".join(filter(str.isalpha, text)) for intent, text in spelled.items()}
    uses = Counter(letters.values())
    return tuple(
        Example(spelled[intent], intent)
        for intent in sorted(intents)
        if letters[intent] and uses[letters[intent]] == 1
    )


def spell(name: str) -> str:
    """Split a name into lower-case words: `alarm/SetAlarm` becomes `alarm set alarm`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_\-/.:#+]", " ", name)
    return " ".join(spaced.lower().split())
