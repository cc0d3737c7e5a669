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
"""Bounds the time of a prediction. Further rows still count in the fit (Nyström's method)."""
CHUNK_ROWS = 2048
JITTER = 1e-3
"""Keeps the anchors' kernel matrix positive definite in float32 when rows repeat."""


def kernel(rows: Tensor, anchors: Tensor, sharpness: float) -> Tensor:
    """The Gaussian kernel, as a function of the cosine."""
    return product(rows, anchors).sub_(1).mul_(sharpness).exp_()


class KernelFit:
    """The solution for some rows, from which comes a head, or confidences with rows left out."""

    def __init__(self, features: Tensor, labels: Tensor, sharpness: float, ridge: float) -> None:
        self.features, self.labels, self.sharpness = features, labels, sharpness
        self.classes = int(labels.max()) + 1
        self._chosen = balanced(labels, max(MAX_ANCHORS, self.classes))
        self.anchors = features[self._chosen]
        identity = torch.eye(len(self.anchors), device=features.device)
        self._root = cholesky(kernel(self.anchors, self.anchors, sharpness) + JITTER * identity)
        gram = identity.mul_(ridge).double()
        moments = features.new_zeros(len(gram), self.classes)
        for rows, numbers in zip(features.split(CHUNK_ROWS), labels.split(CHUNK_ROWS), strict=True):
            mapped = self._map(rows)
            gram += product(mapped, mapped)
            moments += mapped @ one_hot(numbers, self.classes).to(mapped)
        self._gram_root = cholesky(gram).float()
        self._solution = torch.cholesky_solve(moments, self._gram_root)

    def head(self) -> KernelHead:
        weights = solve_triangular(self._root.T, self._solution, upper=True)
        parts = self.anchors, self.labels[self._chosen], weights.contiguous()
        anchors, labels, array = (part.cpu().numpy() for part in parts)
        return KernelHead(anchors, labels, array, self.sharpness)

    def left_out(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """The confidence that each group's first row would get from a fit without the group."""
        budgets = token_batches(list(map(len, groups)), CHUNK_ROWS)
        return np.concatenate([self._left_out(groups[some]) for some in budgets])

    def _left_out(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """With H the hat matrix, a group's residuals grow by (I - H[group, group])^-1."""
        rows, sizes = [row for group in groups for row in group], list(map(len, groups))
        mapped = self._map(self.features[rows])
        roots = solve_triangular(self._gram_root, mapped, upper=False).split(sizes, 1)
        targets = one_hot(self.labels[rows], self.classes)
        residuals = (targets - mapped.T @ self._solution).split(sizes)
        firsts = [group[0] for group in groups]
        scores = one_hot(self.labels[firsts], self.classes).to(mapped)
        kernels = kernel(self.features[firsts], self.anchors, self.sharpness)
        for index, (group, root, residual) in enumerate(zip(groups, roots, residuals, strict=True)):
            identity = torch.eye(len(group), device=root.device)
            scores[index] -= torch.linalg.solve(identity - root.T @ root, residual)[0]
            kernels[index, torch.isin(self._chosen, self._chosen.new_tensor(group))] = 0
        return confidence(scores.cpu().numpy(), kernels.cpu().numpy())

    def _map(self, rows: Tensor) -> Tensor:
        """[anchors, rows]: coordinates in which the kernel is a dot product."""
        return solve_triangular(self._root, kernel(self.anchors, rows, self.sharpness), upper=False)


def balanced(labels: Tensor, count: int) -> Tensor:
    """The indices of at most `count` rows: each class's first, then each one's second."""
    ordered, indices = labels.sort(stable=True)
    rank = torch.arange(len(labels), device=labels.device) - torch.searchsorted(ordered, ordered)
    return indices[rank.argsort(stable=True)[:count]].sort().values
