"""Training one task's slot tagger: an adapter, and a CRF over BIO tags."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from trainers.answering.spans import OUTSIDE, Words, word_spans
from trainers.data.task import Example, Rows
from trainers.methods.encoder.base import EncoderSettings
from trainers.methods.encoder.modular.crf import CRF
from trainers.methods.encoder.modular.reader import Reader
from trainers.methods.encoder.noise import swap_tokens
from trainers.methods.lesson import Lesson
from trainers.models.packing import to_device
from trainers.models.prefix_adapter import PrefixAdapter
from trainers.training import optimise

HEAD_DROPOUT = 0.2
TRANSITION_RATE = 0.02
CRF_SHARE, LABEL_SMOOTHING = 0.7, 0.05
"""The CRF's share of the loss. The rest is a per-word cross-entropy with label smoothing."""
PRIOR_SHARE = 0.25
"""This share of each tag's log frequency is subtracted from its bias (logit adjustment), because
macro F1 counts rare slot types as much as common ones."""


class TaggerSettings(EncoderSettings):
    """The settings that determine a task's tagger, and so form its cache key."""

    tagger_rank: int = Field(128, ge=1, le=2048)
    """The inner width of the adapters for slots."""
    tagger_learning_rate: float = Field(2e-3, gt=0, le=1)
    """The peak learning rate of the slot adapters. The CRF's emissions use half of it."""
    tagger_effort: float = Field(12.0, gt=0, le=1000)
    """A tagger gets this many steps times the square root of its task's rows."""
    tagger_batch_size: int = Field(32, ge=1)
    """The number of rows in each of the tagger's steps."""
    value_swap: float = Field(0.3, ge=0, le=1)
    """The share of slot values that are swapped for others of their type while training."""
    token_masking: float = Field(0.1, ge=0, lt=1)
    """The share of tokens that are masked in training, so that the tagger learns to use context."""


class Segment(NamedTuple):
    """A slot's value, or a word outside all slots."""

    type: int | None
    words: tuple[str, ...]


def segments(row: Example, numbers: dict[str, int]) -> list[Segment]:
    """Split a row into slot values and single other words.

    A word belongs to the longest slot that overlaps it.
    """
    slots = sorted(row.slots or (), key=lambda slot: -len(slot.value))
    found: list[Segment] = []
    previous_slot = None
    for start, end in word_spans(row.text):
        slot = next((s for s in slots if (s.start or 0) < end and start < (s.end or 0)), None)
        earlier = found.pop().words if slot and slot == previous_slot else ()
        found.append(Segment(numbers[slot.name] if slot else None, (*earlier, row.text[start:end])))
        previous_slot = slot
    return found


def tags_of(row: Sequence[Segment]) -> list[int]:
    """Each word's BIO tag: `OUTSIDE`, 2 * type + 1 for B, or 2 * type + 2 for I."""
    return [
        OUTSIDE if segment.type is None else 2 * segment.type + (2 if place else 1)
        for segment in row
        for place in range(len(segment.words))
    ]


class Batches:
    """Draws batches that oversample rare slot types, and swaps some slot values.

    A row's probability is proportional to 1 / sqrt(count of its rarest slot type).
    """

    def __init__(self, rows: Rows, types: Sequence[str], rng: np.random.Generator) -> None:
        numbers = {name: n for n, name in enumerate(types)}
        self.rows, self.rng = [segments(row, numbers) for row in rows], rng
        slots = [part for row in self.rows for part in row if part.type is not None]
        self.values: dict[int | None, list[Segment]] = defaultdict(list)
        for slot in dict.fromkeys(slots):
            self.values[slot.type].append(slot)
        counts = Counter(slot.type for slot in slots)
        counts[None] = max(counts.values(), default=1)
        rarest = [min(counts[t] for t in (None, *(part.type for part in row))) for row in self.rows]
        odds = np.power(rarest, -0.5)
        self.odds = odds / odds.sum()

    def draw(self, count: int, swap: float) -> list[list[Segment]]:
        chosen = self.rng.choice(len(self.rows), count, p=self.odds)
        return [[self._swapped(part, swap) for part in self.rows[index]] for index in chosen]

    def _swapped(self, part: Segment, share: float) -> Segment:
        if part.type is None or self.rng.random() >= share:
            return part
        return self.values[part.type][self.rng.integers(len(self.values[part.type]))]


def train_tagger(
    adapter: PrefixAdapter,
    read: Reader,
    rows: Rows,
    types: Sequence[str],
    settings: TaggerSettings,
    lesson: Lesson,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    """Train the adapter in place, and return the arrays of a `Tagger`."""
    encoder, batches, rate = read.encoder, Batches(rows, types, rng), settings.tagger_learning_rate
    crf = CRF(2 * encoder.hidden_width, types).to(encoder.device)
    groups: list[dict[str, Any]] = [
        {"params": list(adapter.parameters())},
        {"params": list(crf.factors.parameters()), "lr": rate / 2},
        {"params": [crf.transitions], "lr": TRANSITION_RATE},
    ]
    mask = encoder.tokenizer.mask_token_id
    tag_counts = np.ones(len(crf.transitions))
    for _ in optimise(groups, math.ceil(settings.tagger_effort * len(rows) ** 0.5), rate, lesson):
        batch = batches.draw(settings.tagger_batch_size, settings.value_swap)
        tokens, firsts = read.words([[w for part in row for w in part.words] for row in batch])
        if mask is not None:
            tokens = [[*swap_tokens(row, settings.token_masking, [mask], rng)] for row in tokens]
        tags = [
            t
            for row, word_starts in zip(batch, firsts, strict=True)
            for t in tags_of(row)[: len(word_starts)]
        ]
        tag_counts += np.bincount(tags, minlength=len(tag_counts))
        scores = crf(dropout(read.word_states(Words(tokens, firsts), adapter), HEAD_DROPOUT))
        gold = to_device(np.array(tags, int), encoder.device)
        per_word = cross_entropy(scores, gold, label_smoothing=LABEL_SMOOTHING, reduction="sum")
        sequence = (
            crf.loss(scores, gold, [len(word_starts) for word_starts in firsts if word_starts])
            if tags
            else per_word
        )
        loss = per_word.lerp(sequence, CRF_SHARE) / max(len(tags), 1)
        loss.backward()
        lesson.log(tagging_loss=loss)
    arrays = crf.arrays()
    frequencies = np.r_[tag_counts[0], tag_counts[1::2].repeat(2)]  # an I tag counts as its B
    arrays["bias"] -= PRIOR_SHARE * arrays["bias"].new_tensor(np.log(frequencies))
    return arrays
