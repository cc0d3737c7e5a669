"""Inference for kernel ridge regression onto one-hot labels. `modular/kernel.py` fits it."""

from dataclasses import dataclass

import numpy as np

CHUNK_ROWS = 2048
LOCAL_ANCHORS = 128
"""The number of nearest anchors on which a local head solves its regression."""
LOCAL_CHUNK_ROWS = 32


@dataclass(frozen=True)
class KernelHead:
    """A classifier of unit-length features. Its scores are near 1 for the right class, else 0."""

    anchors: np.ndarray
    """The features of training rows."""
    labels: np.ndarray
    """The class of each anchor."""
    weights: np.ndarray
    """The regression's dual coefficients, with shape [anchors, classes]."""
    sharpness: float
    """The inverse width of the Gaussian kernel."""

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
    """Kernel ridge regression that is solved for each row on its nearest anchors, with no fit."""

    anchors: np.ndarray
    labels: np.ndarray
    sharpness: float
    ridge: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.concatenate([self._solve(part) for part in _chunks(features, LOCAL_CHUNK_ROWS)])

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
    """Return the Gaussian kernel of unit-length vectors: exp(sharpness * (cosine - 1))."""
    cosines = rows @ anchors.swapaxes(-1, -2)
    cosines -= 1
    cosines *= sharpness
    return np.exp(cosines, out=cosines)


def confidence(scores: np.ndarray, kernels: np.ndarray) -> np.ndarray:
    """Return the geometric mean of the best score and the kernel value of the nearest anchor.

    The second factor is needed because a score is unreliable far from every anchor.
    """
    return np.sqrt((scores.max(1) * kernels.max(1)).clip(0, 1))


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))
