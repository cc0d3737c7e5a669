"""Fitting a closed-form classifier: kernel ridge regression onto one-hot labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular
from torch.nn.functional import one_hot

from trainers.answering.heads import KernelHead, confidence
from trainers.models.linear import product
from trainers.models.packing import token_batches

MAX_ANCHORS = 4096
"""The most training rows that are kept as anchors (Nyström landmarks), which bounds the time of a
prediction. The other rows still count in the fit."""
CHUNK_ROWS = 2048
JITTER = 1e-3
"""Keeps the anchors' kernel matrix positive definite in float32 when rows repeat."""


def kernel(rows: Tensor, anchors: Tensor, sharpness: float) -> Tensor:
    """The Gaussian kernel, as a function of the cosine."""
    return product(rows, anchors).sub_(1).mul_(sharpness).exp_()


class KernelFit:
    """A fitted kernel ridge regression, which gives a head and leave-out confidences."""

    def __init__(self, features: Tensor, labels: Tensor, sharpness: float, ridge: float) -> None:
        self.features, self.labels, self.sharpness = features, labels, sharpness
        self.classes = int(labels.max()) + 1
        self._anchor_indices = balanced(labels, max(MAX_ANCHORS, self.classes))
        self.anchors = features[self._anchor_indices]
        identity = torch.eye(len(self.anchors), device=features.device)
        self._kernel_cholesky = cholesky(
            kernel(self.anchors, self.anchors, sharpness) + JITTER * identity
        )
        gram = identity.mul_(ridge).double()
        moments = features.new_zeros(len(gram), self.classes)
        for rows, numbers in zip(features.split(CHUNK_ROWS), labels.split(CHUNK_ROWS), strict=True):
            mapped = self._map(rows)
            gram += product(mapped, mapped)
            moments += mapped @ one_hot(numbers, self.classes).to(mapped)
        self._gram_cholesky = cholesky(gram).float()
        self._solution = torch.cholesky_solve(moments, self._gram_cholesky)

    def head(self) -> KernelHead:
        """Return the fitted classifier as NumPy arrays, for prediction."""
        weights = solve_triangular(self._kernel_cholesky.T, self._solution, upper=True)
        parts = self.anchors, self.labels[self._anchor_indices], weights.contiguous()
        anchors, labels, array = (part.cpu().numpy() for part in parts)
        return KernelHead(anchors, labels, array, self.sharpness)

    def left_out(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """The confidence that each group's first row would get from a fit without the group."""
        chunks = token_batches(list(map(len, groups)), CHUNK_ROWS)
        return np.concatenate([self._left_out(groups[chunk]) for chunk in chunks])

    def _left_out(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """Compute `left_out` for one chunk of groups, without fitting again.

        With H the hat matrix, leaving a group out multiplies its residuals by (I - H[group,
        group])^-1.
        """
        rows, sizes = [row for group in groups for row in group], list(map(len, groups))
        mapped = self._map(self.features[rows])
        hat_factors = solve_triangular(self._gram_cholesky, mapped, upper=False).split(sizes, 1)
        targets = one_hot(self.labels[rows], self.classes)
        residuals = (targets - mapped.T @ self._solution).split(sizes)
        firsts = [group[0] for group in groups]
        scores = one_hot(self.labels[firsts], self.classes).to(mapped)
        kernels = kernel(self.features[firsts], self.anchors, self.sharpness)
        for index, (group, factor, residual) in enumerate(
            zip(groups, hat_factors, residuals, strict=True)
        ):
            identity = torch.eye(len(group), device=factor.device)
            scores[index] -= torch.linalg.solve(identity - factor.T @ factor, residual)[0]
            kernels[
                index, torch.isin(self._anchor_indices, self._anchor_indices.new_tensor(group))
            ] = 0
        return confidence(scores.cpu().numpy(), kernels.cpu().numpy())

    def _map(self, rows: Tensor) -> Tensor:
        """Nyström features as [anchors, rows], whose dot products approximate the kernel."""
        return solve_triangular(
            self._kernel_cholesky, kernel(self.anchors, rows, self.sharpness), upper=False
        )


def balanced(labels: Tensor, count: int) -> Tensor:
    """Choose the indices of at most `count` rows, taking one from each class in turn."""
    ordered, indices = labels.sort(stable=True)
    rank = torch.arange(len(labels), device=labels.device) - torch.searchsorted(ordered, ordered)
    return indices[rank.argsort(stable=True)[:count]].sort().values
