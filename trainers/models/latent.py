"""The encoder of DCL's and PCLL's conditional VAE. Its decoder is the main language model."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.distributions import Dirichlet, Distribution, Independent, Normal
from torch.nn.functional import layer_norm, normalize, softplus

from trainers.models.continuations import Inputs
from trainers.models.decoder import Decoder

LatentKind = Literal["dirichlet", "gaussian"]
CONCENTRATION_FLOOR, CONCENTRATION_CEILING = 0.01, 1000.0
CONCENTRATION_SCALE = 4.0
INPUT_SCALE = 0.1
"""The scale of the vector that z adds to the token embeddings."""


class Latent(nn.Module):
    """Computes the prior and posterior of z, by attention pooling over a second language model.

    The prior p(z|c) pools the states of the task's prompt. The posterior q(z|x, c) pools those of
    the utterance that follows the prompt. `reader` is the second language model, and everything
    after it is in float32.
    """

    def __init__(self, reader: Decoder, kind: LatentKind, dimension: int) -> None:
        super().__init__()
        self.reader, self.kind, self.dimension = reader, kind, dimension
        outputs = dimension * (2 if kind == "gaussian" else 1)
        self.heads = nn.ModuleDict(
            {
                "pooling": nn.Linear(reader.width, 1, bias=False),
                "prior": nn.Linear(reader.width, outputs),
                "posterior": nn.Linear(reader.width, outputs),
                "to_input": nn.Linear(dimension, reader.width, bias=False),
                "to_output": nn.Linear(dimension, reader.width, bias=False),
            }
        ).to(reader.device)
        nn.init.zeros_(next(self.heads["to_output"].parameters()))

    def forward(self, inputs: Inputs) -> tuple[Distribution, Distribution]:
        """Each row's prior and posterior."""
        states = self.reader.states(inputs.tokens)
        states = layer_norm(states, states.shape[1:])
        in_segment = inputs.tokens.segment == torch.cat([inputs.prompts, inputs.rows])[:, None]
        scores = self.heads["pooling"](states).T / self.reader.width**0.5
        prompts, utterances = (scores.where(in_segment, -torch.inf).softmax(1) @ states).chunk(2)
        priors = self.heads["prior"](normalize(prompts))
        posteriors = self.heads["posterior"](standardise(utterances, inputs.prompts))
        return distribution(self.kind, priors), distribution(self.kind, posteriors)

    def shift(self, z: Tensor) -> Tensor:
        """Project z to the vectors that are added to the decoder's embeddings and final states.

        Both are used because a decoder learns to use the first only slowly, and the second quickly.
        """
        if self.kind == "dirichlet":  # centre and rescale: entries near 1/K would have no effect
            z = self.dimension * z - 1
        return torch.cat([INPUT_SCALE * self.heads["to_input"](z), self.heads["to_output"](z)], -1)


def standardise(features: Tensor, groups: Tensor) -> Tensor:
    """Centre each row on the mean of its task's rows in the batch, and scale to unit variance.

    A language model's pooled states are nearly the same for all utterances. Without this step every
    row would get the same posterior, and the decoder would learn to ignore z. A row that is the
    only one of its task is centred on the whole batch.
    """
    same_task = groups[:, None] == groups
    members = (same_task | (same_task.sum(1, keepdim=True) == 1)).to(features.dtype)
    centred = features - members @ features / members.sum(1, keepdim=True)
    return centred * (centred.square().mean(0) + 1e-5).rsqrt()


def distribution(kind: LatentKind, outputs: Tensor) -> Distribution:
    """Build the distribution from a head's outputs.

    Its arguments are not validated, since that would synchronise the GPU.
    """
    if kind == "dirichlet":
        concentration = CONCENTRATION_FLOOR + CONCENTRATION_SCALE * softplus(outputs)
        return Dirichlet(concentration.clamp(max=CONCENTRATION_CEILING), validate_args=False)
    mean, log_variance = outputs.chunk(2, -1)
    deviation = (log_variance.clamp(-10, 10) / 2).exp()
    return Independent(Normal(mean, deviation, validate_args=False), 1, validate_args=False)
