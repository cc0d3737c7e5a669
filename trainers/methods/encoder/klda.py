"""KLDA, kernel linear discriminant analysis (Momeni, Mazumder and Liu 2025).

It is streaming LDA on random Fourier features. The authors take the covariance's pseudo-inverse. We
apply shrinkage instead, because few shots leave it far from full rank. Their ensemble is left out.
"""

import math
from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.slda import SLDASettings, StreamingLDA
from trainers.methods.registry import register
from trainers.store.state import State


class KLDASettings(SLDASettings):
    random_features: int = Field(5000, ge=1, le=20_000)
    """The paper's D: the number of Fourier features. Memory grows with its square."""
    gamma: float = Field(0.5, gt=0)
    """The kernel on unit-length features is exp(-gamma * squared distance). The authors call this
    sigma."""


@register
class KLDA(StreamingLDA):
    """The nearest class mean under one covariance, in the feature space of a Gaussian kernel."""

    name = "klda"
    source = "Momeni, Mazumder and Liu 2025"
    stores = "random frequencies and one covariance; a mean for each intent"
    Settings = KLDASettings
    settings: KLDASettings

    def __init__(self, settings: KLDASettings, context: Context) -> None:
        super().__init__(settings, context)
        frequencies = math.sqrt(2 * settings.gamma) * torch.randn(self.encoder.width, self.width)
        self.frequencies = frequencies.to(context.device)
        self.phases = (2 * math.pi * torch.rand(self.width)).to(context.device)

    @property
    def width(self) -> int:
        return self.settings.random_features

    def encode(self, texts: Sequence[str], task: str) -> Tensor:
        """z(x) = sqrt(2 / D) cos(x W + b), whose dot products approach the kernel."""
        angles = super().encode(texts, task) @ self.frequencies + self.phases
        return math.sqrt(2 / self.width) * angles.cos()

    def state(self) -> State:
        state = super().state()
        state.tensors |= {"frequencies": self.frequencies, "phases": self.phases}
        return state

    def restore(self, state: State) -> None:
        self.frequencies = state.tensors["frequencies"].to(self.context.device)
        self.phases = state.tensors["phases"].to(self.context.device)
        super().restore(state)

    def footprint(self) -> Footprint:
        trained, stored, examples = super().footprint()
        return Footprint(trained, stored + self.frequencies.numel() + self.width, examples)
