"""Slots as spans of words: cutting a text into words, and decoding their tags."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import regex

from trainers.answering.text import Wording
from trainers.data.task import Slot

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?:[\p{{L}}--[{_UNSPACED}]]\p{{M}}*+)++|\p{{Nd}}++|(?!\s)\X", regex.V1)
FORBIDDEN = -1e4
OUTSIDE = 0
"""The tag O. Slot type n has the tags 2n + 1 for B, and 2n + 2 for I."""


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where a slot may begin and end: around each run of letters or of digits, each sign and each
    emoji, and each character of a script that does not set its words or particles apart."""
    return [found.span() for found in _WORD.finditer(text)]


class Words(NamedTuple):
    """Some utterances, as a tagger reads them."""

    tokens: list[list[int]]
    firsts: list[list[int]]
    """The first token of each word. Words past the end of the tokens are left out."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], tokenizer: Any, wording: Wording) -> "Words":
        """With a space between all words, so that each has tokens of its own in any vocabulary.

        `tokenizer` is of the tokenizers library, and set to truncate.
        """
        spelled = [[wording.spelled(word).strip() for word in row] for row in rows]
        encodings = tokenizer.encode_batch([" ".join(row) for row in spelled])
        firsts = []
        for row, encoding in zip(spelled, encodings, strict=True):
            ends = np.maximum.accumulate([end for _, end in encoding.offsets] or [0])
            starts = list(accumulate((len(word) + 1 for word in row), initial=0))[:-1]
            found = ends.searchsorted(starts, "right")
            firsts.append(found[found < len(encoding.ids)].tolist())
        return cls([encoding.ids or [0] for encoding in encodings], firsts)

    @property
    def places(self) -> list[int]:
        """Those of the first tokens, with the rows laid end to end."""
        offsets = accumulate(map(len, self.tokens), initial=0)
        return [at + first for at, row in zip(offsets, self.firsts, strict=False) for first in row]


@dataclass(frozen=True)
class Tagger:
    """A linear-chain CRF over BIO tags, on the encoder's states of each word's first token."""

    types: list[str]
    weights: np.ndarray
    """[width, tags]."""
    bias: np.ndarray
    transitions: np.ndarray
    """[tags, tags], from the row's to the column's."""

    def __call__(
        self, texts: Sequence[str], words: Words, states: np.ndarray
    ) -> list[tuple[Slot, ...]]:
        """`states` has a row for each of `words.places`."""
        ends = list(accumulate(map(len, words.firsts)))
        emissions = np.split(states @ self.weights + self.bias, ends[:-1])
        transitions = self.transitions + constraints(len(self.types))
        return [
            slots_of(text, viterbi(scores, transitions), self.types)
            for text, scores in zip(texts, emissions, strict=True)
        ]


def constraints(types: int) -> np.ndarray:
    """To be added to the transitions: an I tag follows only the B or the I of its type."""
    tags = np.arange(2 * types + 1)
    inside = (tags % 2 == 0) & (tags != OUTSIDE)
    same_type = (tags[:, None] + 1) // 2 == (tags + 1) // 2
    return np.where(inside & ~same_type, FORBIDDEN, 0).astype(np.float32)


def viterbi(emissions: np.ndarray, transitions: np.ndarray) -> list[int]:
    """The best tags for [words, tags] of scores. An utterance begins as if after an O."""
    if not len(emissions):
        return []
    into, every = np.ascontiguousarray(transitions.T), np.arange(len(transitions))
    best, pointers = transitions[OUTSIDE] + emissions[0], []
    for scores in emissions[1:]:
        paths = into + best
        pointers.append(paths.argmax(1))
        best = paths[every, pointers[-1]] + scores
    tags = [int(best.argmax())]
    for before in reversed(pointers):
        tags.append(int(before[tags[-1]]))
    return tags[::-1]


def slots_of(text: str, tags: Sequence[int], types: Sequence[str]) -> tuple[Slot, ...]:
    """With offsets into the text as it was given."""
    spans: list[tuple[str, int, int]] = []
    for tag, (start, end) in zip(tags, word_spans(text), strict=False):
        if tag != OUTSIDE:
            spans.append((types[(tag - 1) // 2], start if tag % 2 else spans.pop()[1], end))
    return tuple(Slot(name, text[start:end], start, end) for name, start, end in spans)
