"""Kernel ridge regression onto one-hot labels, as it answers. `modular/kernel.py` fits it."""

from dataclasses import dataclass

import numpy as np

CHUNK_ROWS = 2048
LOCAL_ANCHORS, LOCAL_ROWS = 128, 32


@dataclass(frozen=True)
class KernelHead:
    """Scores unit-length features: near 1 for a row's own class, near 0 for the others."""

    anchors: np.ndarray
    """The features of training rows."""
    labels: np.ndarray
    """The class of each anchor."""
    weights: np.ndarray
    sharpness: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        parts = _chunks(features, CHUNK_ROWS)
        return np.concatenate(
            [kernel(p, self.anchors, self.sharpness) @ self.weights for p in parts]
        )

    def confidence(self, features: np.ndarray) -> np.ndarray:
        kernels = (kernel(p, self.anchors, self.sharpness) for p in _chunks(features, CHUNK_ROWS))
        return np.concatenate([confidence(each @ self.weights, each) for each in kernels])


@dataclass(frozen=True)
class LocalKernelHead:
    """The same regression, solved for each row on its nearest anchors. It needs no fitting."""

    anchors: np.ndarray
    labels: np.ndarray
    sharpness: float
    ridge: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.concatenate([self._solve(part) for part in _chunks(features, LOCAL_ROWS)])

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        kernels, count = kernel(rows, self.anchors, self.sharpness), len(self.anchors)
        nearest = np.argpartition(-kernels, min(LOCAL_ANCHORS, count) - 1)[:, :LOCAL_ANCHORS]
        anchors = self.anchors[nearest]
        grams = kernel(anchors, anchors, self.sharpness)
        grams += self.ridge * np.eye(nearest.shape[1], dtype=grams.dtype)
        weights = np.linalg.solve(grams, np.take_along_axis(kernels, nearest, 1)[..., None])
        scores = np.zeros((len(rows), self.labels.max() + 1), rows.dtype)
        np.add.at(scores, (np.arange(len(rows))[:, None], self.labels[nearest]), weights[..., 0])
        return scores


def kernel(rows: np.ndarray, anchors: np.ndarray, sharpness: float) -> np.ndarray:
    """The Gaussian kernel, as a function of the cosine."""
    cosines = rows @ anchors.swapaxes(-1, -2)
    cosines -= 1
    cosines *= sharpness
    return np.exp(cosines, out=cosines)


def confidence(scores: np.ndarray, kernels: np.ndarray) -> np.ndarray:
    """The geometric mean of the best score, and of the kernel with the nearest anchor: far from
    every anchor, a score is an extrapolation."""
    return np.sqrt((scores.max(1) * kernels.max(1)).clip(0, 1))


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))
