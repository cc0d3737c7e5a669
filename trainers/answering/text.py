"""The preprocessing of text before it is tokenized."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TextPreprocessor:
    """Optionally adds a prompt to texts, lowers their case and spells out their emoji."""

    prompt: str = ""
    lower_case: bool = False
    spells_emoji: bool = True

    def __call__(self, texts: Sequence[str]) -> list[str]:
        prompt = self.prompt.lower() if self.lower_case else self.prompt
        return [prompt + self.spelled(text) for text in texts]

    def spelled(self, text: str) -> str:
        """Preprocess a text or a word, without adding the prompt."""
        text = spell_emoji(text) if self.spells_emoji else text
        return text.lower() if self.lower_case else text


def spell_emoji(text: str) -> str:
    """Replace each emoji with its English name, without the skin tone.

    Otherwise an encoder reads every emoji, and any word that touches it, as the unknown token.
    """
    if text.isascii():
        return text
    from emoji import replace_emoji

    def name(_: str, about: dict[str, Any]) -> str:
        return re.sub(r"_(medium-)?(light|medium|dark)_skin_tone|[:_]", " ", about["en"])

    return replace_emoji(text, name)
