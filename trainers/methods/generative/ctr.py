"""CTR, capsules and transfer routing (Ke et al. 2021)."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax

from trainers.methods.base import Context
from trainers.methods.generative.hat import HAT, HATSettings
from trainers.methods.registry import register
from trainers.training import trainable

CAPSULE_HIDDEN = 128


class CTRSettings(HATSettings):
    transfer_capsules: int = Field(3, ge=1, le=64)
    """The number of transfer capsules, each of which has its own routing from the task capsules."""
    capsule_size: int = Field(16, ge=1, le=256)
    """The length of a capsule's vector."""


class TaskCapsule(nn.Module):
    """One task's capsule. It maps a token to a vote for each transfer capsule.

    A vote is the paper's pre-route vector u. `read` encodes the token, and `vote` projects it.
    """

    def __init__(self, width: int, capsules: int, size: int) -> None:
        super().__init__()
        self.read = nn.Sequential(
            nn.Linear(width, CAPSULE_HIDDEN), nn.ReLU(), nn.Linear(CAPSULE_HIDDEN, size)
        )
        self.vote = nn.Linear(size, capsules * size, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        capsule = self.read(hidden)
        length = capsule.norm(dim=1, keepdim=True)
        squashed = capsule * length / (1 + length.square())
        return self.vote(squashed).unflatten(1, (-1, capsule.shape[1]))


class KnowledgeSharing(nn.Module):
    """One layer's task capsules, and the routing from them to the transfer capsules.

    The paper convolves and pools over the sentence to judge similarity. A language model must not
    see ahead, so here each token is routed on its own.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))
        self.key, self.gate = nn.Linear(size, size), nn.Linear(size, 2)
        # Each task has a capsule and a widening, which projects back to the model's width.
        self.capsules, self.widenings = nn.ModuleList(), nn.ModuleList()

    def forward(self, hidden: Tensor, task_index: int) -> Tensor:
        """Compute the transferred features for a task, from its own and earlier capsules."""
        votes = torch.stack([capsule(hidden) for capsule in self.capsules[: task_index + 1]])
        similarity = (self.key(votes) + self.query(votes[-1])).relu()
        transferred = (self.gates(similarity) * similarity * votes).sum(0)
        return self.widenings[task_index](transferred.flatten(1))

    def gates(self, similarity: Tensor) -> Tensor:
        """The router's binary gates: sampled in training, and otherwise the likelier value."""
        logits = self.gate(similarity).float()
        if torch.is_grad_enabled():
            return gumbel_softmax(logits, hard=True)[..., :1]
        return (logits[..., :1] > logits[..., 1:]).float()

    def task_parameters(self, task_index: int) -> list[nn.Parameter]:
        """The parameters that a task trains.

        They include earlier tasks' capsules, which gives CTR its backward transfer.
        """
        router = self.query, self.key, self.gate
        return trainable(*router, self.capsules[: task_index + 1], self.widenings[task_index])


@register
class CTR(HAT):
    """Adapters under HAT's masks, fed by the capsules of tasks that a router finds similar."""

    name = "ctr"
    source = "Ke et al. 2021"
    stores = "shared adapters and routers, and capsules and masks for each task"
    Settings = CTRSettings
    isolated = False

    def __init__(self, settings: CTRSettings, context: Context) -> None:
        super().__init__(settings, context)
        layers = [KnowledgeSharing(settings.capsule_size) for _ in range(self.decoder.depth)]
        self.sharing: Any = nn.ModuleList(layers)
        self.parts["sharing"] = self.sharing

    def add_task(self) -> None:
        super().add_task()
        width = self.decoder.width
        count, size = self.settings.transfer_capsules, self.settings.capsule_size
        for layer in self.sharing:
            layer.capsules.append(TaskCapsule(width, count, size))
            layer.widenings.append(nn.Linear(count * size, width, bias=False))
        self.sharing.to(self.context.device)

    def task_parameters(self, task_index: int) -> list[nn.Parameter]:
        shared = [
            parameter for layer in self.sharing for parameter in layer.task_parameters(task_index)
        ]
        return super().task_parameters(task_index) + shared

    def features(self, task: str, layer: int, hidden: Tensor) -> Tensor:
        return hidden + self.sharing[layer](hidden, self.numbers[task])
