"""Training a linear-chain CRF over BIO tags. Decoding is in `answering/spans.py`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from trainers.answering.spans import OUTSIDE, constraints
from trainers.methods.encoder.modular.label_names import spell
from trainers.models.packing import to_device


class CRF(nn.Module):
    """A CRF in which a tag's emission score is a sum of factor scores.

    The factors are the tag itself, its position (B, I or O), its slot type, and each word of the
    type's name. Tags share factors, so `toloc.city_name` learns from `fromloc.city_name`, and a
    rare I tag from its B tag.
    """

    membership: Tensor
    """[factors, tags]: 1 where a tag has a factor."""
    forbidden: Tensor
    """[tags, tags]: added to the transition scores to rule out invalid BIO sequences."""

    def __init__(self, width: int, types: Sequence[str]) -> None:
        super().__init__()
        tag_factors = [[("tag", "O"), ("position", "O")]] + [
            [("tag", position + name), ("position", position), ("type", name)]
            + [("word", word) for word in spell(name).split()]
            for name in types
            for position in "BI"
        ]
        factors = sorted({factor for of_tag in tag_factors for factor in of_tag})
        membership = [[float(factor in of_tag) for of_tag in tag_factors] for factor in factors]
        self.register_buffer("membership", torch.tensor(membership))
        self.register_buffer("forbidden", torch.from_numpy(constraints(len(types))))
        self.factors = nn.Linear(width, len(factors))
        nn.init.zeros_(self.factors.weight)
        self.transitions = nn.Parameter(torch.zeros(len(tag_factors), len(tag_factors)))

    def forward(self, states: Tensor) -> Tensor:
        """Return the emission scores, as [words, tags]."""
        return self.factors(states) @ self.membership

    def loss(self, scores: Tensor, tags: Tensor, lengths: list[int]) -> Tensor:
        """The summed negative log-likelihood of concatenated rows with the given lengths."""
        emissions, gold = (pad_sequence(list(part.split(lengths))) for part in (scores, tags))
        ends = to_device(lengths, scores.device)
        in_row = torch.arange(len(emissions), device=scores.device)[:, None] < ends
        previous = torch.cat([torch.full_like(gold[:1], OUTSIDE), gold[:-1]])
        gold_score = (
            scores.gather(1, tags[:, None]).sum()
            + (self.transitions[previous, gold] * in_row).sum()
        )
        allowed = self.transitions + self.forbidden
        exp_transitions, log_alpha = allowed.exp(), allowed[OUTSIDE] + emissions[0]
        for emission, active in zip(
            emissions[1:], in_row[1:], strict=True
        ):  # the forward algorithm
            peak = log_alpha.detach().amax(1, keepdim=True)
            advanced = ((log_alpha - peak).exp() @ exp_transitions + 1e-30).log() + peak + emission
            log_alpha = advanced.where(active[:, None], log_alpha)
        return log_alpha.logsumexp(1).sum() - gold_score

    @torch.no_grad()
    def arrays(self) -> dict[str, Tensor]:
        """Fold the factors into one weight matrix and bias, as a `Tagger` stores them."""
        return {
            "weights": self.factors.weight.T @ self.membership,
            "bias": self.factors.bias @ self.membership,
            "transitions": self.transitions.detach(),
        }
