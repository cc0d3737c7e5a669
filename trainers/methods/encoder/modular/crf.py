"""A linear-chain CRF over BIO tags, as it is trained. `answering/spans.py` decodes with it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from trainers.answering.spans import OUTSIDE, constraints
from trainers.methods.encoder.modular.label_names import spell
from trainers.models.packing import to_device


class CRF(nn.Module):
    """A tag's score is the sum of its factors' scores. Tags share factors, so that
    `toloc.city_name` learns from `fromloc.city_name`, and a rare I tag from its B."""

    membership: Tensor
    forbidden: Tensor

    def __init__(self, width: int, types: Sequence[str]) -> None:
        super().__init__()
        own = [[("tag", "O"), ("position", "O")]] + [
            [("tag", position + name), ("position", position), ("type", name)]
            + [("word", word) for word in spell(name).split()]
            for name in types
            for position in "BI"
        ]
        factors = sorted({factor for of_tag in own for factor in of_tag})
        membership = [[float(factor in of_tag) for of_tag in own] for factor in factors]
        self.register_buffer("membership", torch.tensor(membership))
        self.register_buffer("forbidden", torch.from_numpy(constraints(len(types))))
        self.factors = nn.Linear(width, len(factors))
        nn.init.zeros_(self.factors.weight)
        self.transitions = nn.Parameter(torch.zeros(len(own), len(own)))

    def forward(self, states: Tensor) -> Tensor:
        """[words, tags] of scores."""
        return self.factors(states) @ self.membership

    def loss(self, scores: Tensor, tags: Tensor, lengths: list[int]) -> Tensor:
        """The summed negative log-likelihood of rows that are laid end to end."""
        steps, gold = (pad_sequence(list(part.split(lengths))) for part in (scores, tags))
        ends = to_device(lengths, scores.device)
        inside = torch.arange(len(steps), device=scores.device)[:, None] < ends
        before = torch.cat([torch.full_like(gold[:1], OUTSIDE), gold[:-1]])
        right = (
            scores.gather(1, tags[:, None]).sum() + (self.transitions[before, gold] * inside).sum()
        )
        allowed = self.transitions + self.forbidden
        moves, total = allowed.exp(), allowed[OUTSIDE] + steps[0]
        for step, going in zip(steps[1:], inside[1:], strict=True):  # the forward algorithm
            most = total.detach().amax(1, keepdim=True)
            further = ((total - most).exp() @ moves + 1e-30).log() + most + step
            total = further.where(going[:, None], total)
        return total.logsumexp(1).sum() - right

    @torch.no_grad()
    def arrays(self) -> dict[str, Tensor]:
        return {
            "weights": self.factors.weight.T @ self.membership,
            "bias": self.factors.bias @ self.membership,
            "transitions": self.transitions.detach(),
        }
