"""Episodes that are made harder, with similar intents and noisy rows, against overfitting."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from trainers.data.task import Rows
from trainers.methods.encoder.noise import drop_tokens, swap_tokens
from trainers.methods.encoder.prototypes import Episode, Episodes, class_means, intent_numbers
from trainers.models.encoder import Encoder

MANY_INTENTS = 64


class AugmentedEpisodes(Episodes):
    """Episodes with hard negatives and token noise. With the defaults, they are plain episodes.

    Among many intents, a random dozen are mostly told apart already and teach nothing. Given the
    rows' `features`, a share `neighbours` of an episode's intents are therefore the nearest ones
    to a random intent. `rivals` are rows of other tasks, which appear only as such neighbours;
    their features follow those of `rows`.

    `token_dropout` is the share of tokens that is left out. Unless `token_noise` is None, a task
    with few intents is regularised further: up to that share of its tokens is swapped for others,
    and `softening`, a factor for the loss's temperature, rises from 1 to 2.
    """

    def __init__(
        self,
        rows: Rows,
        encoder: Encoder,
        rng: np.random.Generator,
        *,
        features: Tensor | None = None,
        neighbours: float = 0,
        rivals: Rows = (),
        token_dropout: float = 0,
        token_noise: float | None = None,
    ) -> None:
        super().__init__(rows + rivals, encoder, rng)
        self.nearest = None
        if features is not None:
            means = normalize(class_means(features, rows + rivals))
            ranks = torch.argsort(means @ means.T, descending=True, stable=True)
            self.nearest = ranks.cpu().numpy()
        self.own_intents = np.unique(intent_numbers(rows + rivals)[: len(rows)])
        self.neighbours, self.centres = neighbours, 2 if rivals else 1
        strength = 0 if token_noise is None else regularisation_strength(len(self.classes))
        self.token_dropout, self.token_noise = token_dropout, strength * (token_noise or 0)
        self.softening = 1 + strength
        self.vocabulary = [token for row in self.tokens for token in row[1:-1]]

    def candidates(self, ways: int) -> list[list[int]]:
        if self.nearest is None:
            return self.classes
        shuffled = self.rng.permutation(self.own_intents)
        near = self.nearest[shuffled[: self.centres], : round(self.neighbours * ways)]
        chosen = list(dict.fromkeys([*near.flat, *shuffled]))[:ways]
        return [self.classes[number] for number in chosen]

    def draw(self, ways: int, shots: int) -> Episode:
        episode = super().draw(ways, shots)
        rows = episode.tokens
        if self.token_dropout:
            rows = [drop_tokens(row, self.token_dropout, self.rng) for row in rows]
        if self.token_noise and self.vocabulary:
            rows = [swap_tokens(row, self.token_noise, self.vocabulary, self.rng) for row in rows]
        return episode._replace(tokens=rows)


def regularisation_strength(intents: int) -> float:
    """1 for up to 16 intents, falling to 0 at 64. Few intents recur in every episode, and so
    they overfit quickly."""
    return min(1, max(0, math.sqrt(MANY_INTENTS / intents) - 1))
