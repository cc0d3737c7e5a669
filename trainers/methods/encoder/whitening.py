"""Whitening features by their covariance within intents, as linear discriminant analysis does."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from trainers.data.task import Rows
from trainers.methods.encoder.prototypes import class_means, intent_numbers


class Whitening(nn.Module):
    """A linear map that shrinks the directions in which the rows of one intent differ.

    It is the identity until `fit` is called. `shrinkage` is the share of the covariance that is
    replaced by the identity, since a few shots estimate it poorly.
    """

    def __init__(self, shrinkage: float) -> None:
        super().__init__()
        self.shrinkage = shrinkage
        self.matrix: Tensor | None
        self.register_buffer("matrix", None)

    def fit(self, features: Mapping[str, Tensor], rows: Mapping[str, Rows]) -> None:
        """Estimate one covariance from the features of all tasks' rows."""
        residuals = torch.cat(
            [
                own - class_means(own, rows[task])[intent_numbers(rows[task])]
                for task, own in sorted(features.items())
            ]
        ).double()
        covariance = residuals.T @ residuals
        # The covariance is zero if every intent has a single row.
        covariance *= (1 - self.shrinkage) / covariance.diagonal().mean().clamp(min=1e-12)
        covariance.diagonal().add_(self.shrinkage)
        # `cholesky_ex` does not raise on NaN, so a diverged model is reported where it is scored.
        factor = torch.linalg.cholesky_ex(covariance).L
        identity = torch.eye(len(factor)).to(factor)
        self.matrix = torch.linalg.solve_triangular(factor.T, identity, upper=True).float()

    def forward(self, features: Tensor) -> Tensor:
        return features if self.matrix is None else features @ self.matrix
