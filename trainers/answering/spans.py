"""Slot tagging at inference: splitting a text into words, and decoding their BIO tags."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import regex

from trainers.answering.text import TextPreprocessor
from trainers.data.task import Slot

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?:[\p{{L}}--[{_UNSPACED}]]\p{{M}}*+)++|\p{{Nd}}++|(?!\s)\X", regex.V1)
FORBIDDEN = -1e4
"""The score that rules out an invalid transition between tags."""
OUTSIDE = 0
"""The tag O. Slot type n has the tags 2n + 1 for B, and 2n + 2 for I."""


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return the (start, end) offsets of a text's words. A slot covers whole words.

    A word is a run of letters, a run of digits, a symbol or an emoji. In scripts that do not put
    spaces around words or particles, each character is a word.
    """
    return [found.span() for found in _WORD.finditer(text)]


class Words(NamedTuple):
    """A batch of tokenized utterances, with the position of each word."""

    tokens: list[list[int]]
    """The token ids of each utterance."""
    firsts: list[list[int]]
    """For each utterance, the index of each word's first token. Truncated words are left out."""

    @classmethod
    def of(
        cls, rows: Sequence[Sequence[str]], tokenizer: Any, wording: TextPreprocessor
    ) -> "Words":
        """Tokenize utterances that are already split into words.

        The words are joined by spaces, so that no token spans two words in any vocabulary.
        `tokenizer` is a `tokenizers.Tokenizer` with truncation turned on.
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
        """The index of each word's first token when all utterances are concatenated."""
        offsets = accumulate(map(len, self.tokens), initial=0)
        return [at + first for at, row in zip(offsets, self.firsts, strict=False) for first in row]


@dataclass(frozen=True)
class Tagger:
    """A linear-chain CRF over BIO tags, on the encoder's states of each word's first token."""

    types: list[str]
    weights: np.ndarray
    """The emission weights, with shape [width, tags]."""
    bias: np.ndarray
    transitions: np.ndarray
    """`transitions[i, j]` is the score of tag j following tag i."""

    def __call__(
        self, texts: Sequence[str], words: Words, states: np.ndarray
    ) -> list[tuple[Slot, ...]]:
        """Return the slots of each text. `states` has one row for each of `words.places`."""
        ends = list(accumulate(map(len, words.firsts)))
        emissions = np.split(states @ self.weights + self.bias, ends[:-1])
        transitions = self.transitions + constraints(len(self.types))
        return [
            slots_of(text, viterbi(scores, transitions), self.types)
            for text, scores in zip(texts, emissions, strict=True)
        ]


def constraints(types: int) -> np.ndarray:
    """Return the transition penalties that let an I tag follow only a B or I tag of its type."""
    tags = np.arange(2 * types + 1)
    inside = (tags % 2 == 0) & (tags != OUTSIDE)
    same_type = (tags[:, None] + 1) // 2 == (tags + 1) // 2
    return np.where(inside & ~same_type, FORBIDDEN, 0).astype(np.float32)


def viterbi(emissions: np.ndarray, transitions: np.ndarray) -> list[int]:
    """Return the best tag sequence for emissions of shape [words, tags].

    The first word is scored as if it followed an O tag.
    """
    if not len(emissions):
        return []
    incoming, all_tags = np.ascontiguousarray(transitions.T), np.arange(len(transitions))
    best, backpointers = transitions[OUTSIDE] + emissions[0], []
    for scores in emissions[1:]:
        paths = incoming + best
        backpointers.append(paths.argmax(1))
        best = paths[all_tags, backpointers[-1]] + scores
    tags = [int(best.argmax())]
    for before in reversed(backpointers):
        tags.append(int(before[tags[-1]]))
    return tags[::-1]


def slots_of(text: str, tags: Sequence[int], types: Sequence[str]) -> tuple[Slot, ...]:
    """Convert a text's BIO tags to slots, with offsets into the original text."""
    spans: list[tuple[str, int, int]] = []
    for tag, (start, end) in zip(tags, word_spans(text), strict=False):
        if tag == OUTSIDE:
            continue
        if tag % 2 == 0:  # an I tag extends the previous span
            start = spans.pop()[1]
        spans.append((types[(tag - 1) // 2], start, end))
    return tuple(Slot(name, text[start:end], start, end) for name, start, end in spans)
