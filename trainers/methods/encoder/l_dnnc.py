"""L-DNNC, lifelong discriminative nearest-neighbour classification (PLE, section 4.3).

Zhang et al. train on every pair of rows, and match an utterance with every shot. To save time, we
sample the pairs, and match an utterance only with a shortlist of shots found by embedding, as their
DNNC-joint does. A shortlist as long as the task restores exhaustive matching.
"""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from trainers.data.task import Rows
from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.base import EncoderMethod
from trainers.methods.encoder.batches import BatchSettings
from trainers.methods.encoder.prototypes import intent_numbers
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.models.matcher import Matcher, Pair
from trainers.models.packing import to_device
from trainers.store.state import State, rows_from_json
from trainers.training import optimise, sample


class DNNCSettings(BatchSettings):
    shortlist: int = Field(20, ge=1)
    """How many of the nearest shots are matched with an utterance, or may be drawn as negatives."""
    negatives: int = Field(2, ge=1)
    """The number of negative pairs for each row in a step. Each row also has one positive pair."""
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    """How far the binary targets are moved from 0 and 1 towards one half."""


@register
class LifelongDNNC(EncoderMethod):
    """One NLI cross-encoder, fine-tuned on each task in turn to match rows of the same intent."""

    name = "l-dnnc"
    source = "Zhang et al. 2020"
    stores = "one tuned cross-encoder; every shot"
    Settings = DNNCSettings
    settings: DNNCSettings

    def __init__(self, settings: DNNCSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.matcher = Matcher(self.encoder, context.backbone).requires_grad_()
        self.parts["head"] = self.matcher.head
        self.shots: dict[str, Rows] = {}

    def fit(self, lesson: Lesson) -> None:
        settings, rng = self.settings, self.rng(lesson.name, "pairs")
        self.shots[lesson.name] = lesson.train
        candidates = self.candidates(lesson.train)
        batches = settings.batches(len(lesson.train), rng)
        for step in optimise(self.parts.parameters(), len(batches), settings.learning_rate, lesson):
            same: list[Pair] = []
            different: list[Pair] = []
            for positives, negatives in (candidates[index] for index in batches[step]):
                same += sample(positives, 1, rng)
                different += sample(negatives, settings.negatives, rng)
            margin = settings.label_smoothing / 2
            targets = [1 - margin] * len(same) + [margin] * len(different)
            odds = self.matcher(same + different)
            loss = binary_cross_entropy_with_logits(odds, to_device(targets, odds.device))
            loss.backward()
            lesson.log(loss=loss)

    def candidates(self, rows: Rows) -> list[tuple[list[Pair], list[Pair]]]:
        """For each row, list its positive pairs and its hard negative pairs.

        Positives are the other rows of its intent, and negatives are the nearest rows of other
        intents.
        """
        texts, labels = [row.text for row in rows], intent_numbers(rows)
        embeddings, found = self.matcher.mean_embeddings(texts), []
        for index, text in enumerate(texts):
            ranked = nearest_first(embeddings[index], embeddings)
            same_intent = [n for n in ranked[labels[ranked] == labels[index]] if n != index] or [
                index
            ]
            others = ranked[labels[ranked] != labels[index]][: self.settings.shortlist]
            found.append(
                ([(text, texts[n]) for n in same_intent], [(text, texts[n]) for n in others])
            )
        return found

    def scores(self, texts: Sequence[str], task: str) -> Tensor:
        """An intent scores as its best-matching shot does, or 0 if none is on the shortlist."""
        shots = [row.text for row in self.shots[task]]
        queries, embeddings = (
            self.matcher.mean_embeddings(texts),
            self.matcher.mean_embeddings(shots),
        )
        near = [nearest_first(query, embeddings)[: self.settings.shortlist] for query in queries]
        pairs = [(text, shots[n]) for text, chosen in zip(texts, near, strict=True) for n in chosen]
        matches = self.matcher.probabilities(pairs).view(len(texts), -1)
        columns = to_device(intent_numbers(self.shots[task])[np.stack(near)], matches.device)
        scores = matches.new_zeros(len(texts), len(self.intents[task]))
        return scores.scatter_reduce(1, columns, matches, "amax")

    def embed(self, texts: Sequence[str], task: str) -> None:  # type: ignore[override]
        """Return None, since a cross-encoder has no features for a single text."""

    def kept_rows(self) -> dict[str, Rows]:
        return self.shots

    def state(self) -> State:
        state = super().state()
        state.data["shots"] = self.shots
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        self.shots = {task: rows_from_json(rows) for task, rows in state.data["shots"].items()}

    def footprint(self) -> Footprint:
        return super().footprint()._replace(stored_examples=sum(map(len, self.shots.values())))


def nearest_first(query: Tensor, embeddings: Tensor) -> np.ndarray:
    """The indices of `embeddings`, by falling similarity to the query."""
    return torch.argsort(embeddings @ query, descending=True, stable=True).numpy()
