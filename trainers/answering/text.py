"""Text as a tokenizer is given it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Wording:
    """What is done to every text first."""

    prompt: str = ""
    lower_case: bool = False
    spells_emoji: bool = True

    def __call__(self, texts: Sequence[str]) -> list[str]:
        prompt = self.prompt.lower() if self.lower_case else self.prompt
        return [prompt + self.spelled(text) for text in texts]

    def spelled(self, text: str) -> str:
        text = spell_emoji(text) if self.spells_emoji else text
        return text.lower() if self.lower_case else text


def spell_emoji(text: str) -> str:
    """The text with each emoji as its English name, without a skin tone.

    An encoder's vocabulary has one unknown token for all of them, which swallows an adjoining word.
    """
    if text.isascii():
        return text
    from emoji import replace_emoji

    def name(_: str, about: dict[str, Any]) -> str:
        return re.sub(r"_(medium-)?(light|medium|dark)_skin_tone|[:_]", " ", about["en"])

    return replace_emoji(text, name)
