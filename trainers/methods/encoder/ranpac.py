"""RanPAC, ridge regression on random features (McDonnell et al. 2023), on a frozen encoder.

The paper's optional tuning of the encoder on the first task is left out. The paper chooses the
ridge penalty on a fifth of each task. Here it is a setting, since few shots leave nothing to hold
out.
"""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from trainers.methods.base import Context, Footprint
from trainers.methods.encoder.base import EncoderMethod, EncoderSettings
from trainers.methods.encoder.prototypes import intent_numbers
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.store.state import State
from trainers.training import size


class RanPACSettings(EncoderSettings):
    random_features: int = Field(10_000, ge=1, le=20_000)
    """The width of the random projection: M. Memory grows with its square."""
    ridge: float = Field(0.1, ge=1e-4)
    """The value added to the Gram matrix's diagonal. It is the paper's lambda divided by M."""


@register
class RanPAC(EncoderMethod):
    """One ridge regression for all tasks, from running sums over random ReLU features."""

    name = "ranpac"
    source = "McDonnell et al. 2023"
    stores = "a random projection and its Gram matrix; a sum for each intent"
    ignores_order = True
    Settings = RanPACSettings
    settings: RanPACSettings

    def __init__(self, settings: RanPACSettings, context: Context) -> None:
        super().__init__(settings, context)
        count = settings.random_features
        self.projection = (torch.randn(self.encoder.width, count) / count**0.5).to(context.device)
        self.gram = torch.zeros(count, count, device=context.device)
        self.sums: dict[str, Tensor] = {}
        """Each task's columns of the paper's matrix C, as [random features, intents]."""

    def encode(self, texts: Sequence[str], task: str) -> Tensor:
        return normalize(self.encoder.frozen_features(texts))

    def expand(self, texts: Sequence[str], task: str) -> Tensor:
        """The paper's h = ReLU(f W)."""
        return (self.embed(texts, task) @ self.projection).relu()

    def fit(self, lesson: Lesson) -> None:
        hidden = self.expand([row.text for row in lesson.train], lesson.name)
        targets = one_hot(torch.as_tensor(intent_numbers(lesson.train))).to(hidden)
        self.gram = self.gram.addmm(hidden.T, hidden)
        self.sums[lesson.name] = hidden.T @ targets
        self.solve()

    def solve(self) -> None:
        """Compute the output weights (G + lambda I)^-1 C. A new task changes those of all tasks."""
        matrix = self.gram.double()
        matrix.diagonal().add_(self.settings.ridge)
        factors = torch.linalg.lu_factor(matrix)
        self.weights = {
            task: torch.linalg.lu_solve(*factors, sums.double()).float()
            for task, sums in self.sums.items()
        }

    def scores(self, texts: Sequence[str], task: str) -> Tensor:
        """The regression's outputs, passed through tanh so that they are at most 1."""
        return (self.expand(texts, task) @ self.weights[task]).tanh()

    def label_scores(self, texts: Sequence[str]) -> Tensor:
        """Sum the columns of a shared intent, since the regression is linear in its targets."""
        tasks = sorted(self.intents)
        return self.expand(texts, tasks[0]) @ self.by_label([self.weights[t] for t in tasks], "sum")

    def state(self) -> State:
        state = super().state()
        state.tensors |= {"projection": self.projection, "gram": self.gram}
        state.tensors |= {f"sums/{task}": sums for task, sums in self.sums.items()}
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        tensors = {key: tensor.to(self.context.device) for key, tensor in state.tensors.items()}
        self.projection, self.gram = tensors["projection"], tensors["gram"]
        self.sums = {task: tensors[f"sums/{task}"] for task in self.intents}
        self.solve()

    def footprint(self) -> Footprint:
        kept = [*self.parts.parameters(), self.projection, self.gram, *self.sums.values()]
        return Footprint(0, size(kept))
