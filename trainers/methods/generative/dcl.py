"""DCL, Dirichlet continual learning (Zeng et al.). Equation numbers are the paper's.

Eq. 1's weights are in `prompts.Row`, the prior and posterior in `models/latent.py`, and the
distillation of eq. 6 to 9 in `models/head.py`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor
from torch.distributions import kl_divergence

from trainers.methods.base import Context
from trainers.methods.generative.prompts import Row
from trainers.methods.generative.replay import Pseudo, ReplayMethod, ReplaySettings, pseudo_samples
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.models.continuations import (
    Batch,
    Continuation,
    Inputs,
    batch_loss,
    collate,
    collate_inputs,
    hidden_states,
    negative_log_likelihood,
)
from trainers.models.cuda_graphs import Losses
from trainers.models.decoder import Decoder
from trainers.models.head import Divergence, Teacher
from trainers.models.latent import Latent, LatentKind
from trainers.models.packing import to_device
from trainers.training import sample, trainable

ANNEALING_CYCLES = 4
PROBED_ROWS = 64


class DCLSettings(ReplaySettings):
    latent: LatentKind = "dirichlet"
    """The distribution of z."""
    latent_dim: int = Field(128, ge=2, le=4096)
    """The dimension of z: K."""
    latent_rate_factor: float = Field(1.0, gt=0)
    """How many times faster than the pretrained weights the new layers around z learn."""
    reader_layers: int = Field(0, ge=0)
    """Layers of the second language model, which encodes z. 0 is all of them."""
    reconstruction_weight: float = Field(1.0, gt=0)
    """Of the reconstruction loss, in eq. 10."""
    kl_weight: float = Field(1.0, ge=0)
    """The value that lambda, the weight of the latent KL in eq. 10, is annealed up to."""
    divergence: Divergence = "js"
    """Distil by Jensen-Shannon (eq. 7) or Kullback-Leibler (eq. 5)."""
    kd_alpha: float = Field(0.9, ge=0, le=1)
    """The share of distillation in a pseudo row's loss: alpha."""
    kd_temperature: float = Field(2.0, gt=0)
    """What logits are divided by in distillation: tau."""


class DCLBatch(NamedTuple):
    utterances: Inputs
    """What the latent's reader reads."""
    both: Batch
    """Each row as it is answered, then each as it is reconstructed."""
    kl_weight: Tensor


@register
class DCL(ReplayMethod):
    """Replay from a conditional VAE with a Dirichlet latent, distilled from the previous model."""

    name = "dcl"
    source = "Zeng et al., DCL"
    stores = "the model and its VAE encoder; no rows"
    Settings = DCLSettings
    settings: DCLSettings

    def __init__(self, settings: DCLSettings, context: Context) -> None:
        super().__init__(settings, context)
        reader = Decoder(
            context.backbone,
            context.device,
            settings.dropout,
            settings.reader_layers,
            context.dtype,
        )
        if settings.tuning == "full":
            reader.unfreeze(settings.train_embeddings, head=False)
        self.parts["latent"] = self.latent = Latent(reader, settings.latent, settings.latent_dim)
        self.teacher: Teacher | None = None

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        pseudo = pseudo_samples(self, lesson, self.draw_from_prior)
        self.train(lesson, rows + self.ask_teacher(pseudo))
        self.teacher = None
        self.probe_latent(lesson)

    def collate(self, rows: Sequence[Row], progress: float) -> DCLBatch:
        settings, device, share = self.settings, self.context.device, 1 / len(rows)
        answering = [self.answering(row, share) for row in rows]
        rebuilding = [row.reconstructing(share * settings.reconstruction_weight) for row in rows]
        return DCLBatch(
            collate_inputs(rebuilding, device, self.static),
            collate(answering + rebuilding, self.decoder, self.static),
            to_device([settings.kl_weight * annealing(progress)], device),
        )

    def losses(self, batch: DCLBatch, task: str) -> Losses:
        """Eq. 10. Pseudo rows carry their teacher's states, and so get eq. 8 and 9."""
        prior, posterior = self.latent(batch.utterances)
        kl = kl_divergence(posterior, prior).mean()  # eq. 4
        shift = self.latent.shift(posterior.rsample())
        mean, entropies = batch_loss(
            self.decoder, batch.both, self.shared_modules, shift, self.teacher
        )
        lm, reconstruction = entropies.view(2, -1).mean(1)
        loss = mean + batch.kl_weight[0] * kl
        return {"loss": loss, "lm_loss": lm, "reconstruction_loss": reconstruction, "latent_kl": kl}

    def trained_parameters(self, task: str) -> Iterable[Any]:
        new = trainable(self.latent.heads)
        old = trainable(self.decoder, self.shared_modules, self.latent.reader)
        rate = self.settings.learning_rate * self.settings.latent_rate_factor
        return [{"params": old}, {"params": new, "lr": rate}]

    @torch.no_grad()
    def draw_from_prior(self, task: str, count: int) -> Tensor:
        prompt = Continuation(self.prompt(task).prefix, [0])
        prior, _ = self.latent(collate_inputs([prompt], self.context.device))
        return self.latent.shift(prior.sample((count,))[:, 0])

    def ask_teacher(self, pseudo: list[Pseudo]) -> list[Row]:
        """The teacher is this model before it learns the new task, so its states are taken now,
        once. It reconstructs each row from the z that generated it."""
        rows, settings = [row for row, _ in pseudo], self.settings
        if not rows or not settings.kd_alpha:
            return rows
        self.teacher = Teacher(
            self.decoder.table(), settings.kd_alpha, settings.kd_temperature, settings.divergence
        )
        decoder, modules = self.decoder, self.shared_modules
        shifts = torch.stack([shift for _, shift in pseudo if shift is not None])
        answering = hidden_states(decoder, [row.answering() for row in rows], modules)
        rebuilt = hidden_states(decoder, [row.reconstructing() for row in rows], modules, shifts)
        return [
            row._replace(teacher=first, teacher_reconstruction=second)
            for row, first, second in zip(rows, answering, rebuilt, strict=True)
        ]

    @torch.no_grad()
    def probe_latent(self, lesson: Lesson) -> None:
        """Does z matter? Reconstruct unseen rows from their own z, and from each other's."""
        unseen = sample(lesson.dev or lesson.train, PROBED_ROWS, self.rng(lesson.name, "probe"))
        if len(unseen) < 2:
            return
        probes = self.prompt(lesson.name).reconstructing([row.text for row in unseen])
        _, posterior = self.latent(collate_inputs(probes, self.context.device))
        shift = self.latent.shift(posterior.sample())
        for name, used in ("own", shift), ("shuffled", shift.roll(1, 0)):
            loss = negative_log_likelihood(self.decoder, probes, self.shared_modules, used).mean()
            lesson.notes[f"reconstruction_{name}_z"] = float(loss)


def annealing(progress: float) -> float:
    """Lambda's share of its full value: in each cycle it rises over nine tenths, then stays."""
    within_cycle = progress * ANNEALING_CYCLES % 1 or 1.0
    return min(1.0, within_cycle / 0.9)
