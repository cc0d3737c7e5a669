"""DCL, Dirichlet continual learning (Zeng et al.). Equation numbers are the paper's.

Before each task, the model generates pseudo rows of the old tasks and records its own predictions
on them as the teacher's. It then trains on the new and the pseudo rows together. The loss is in
`dcl_loss.py`, and the VAE's encoder is in `models/latent.py`.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from trainers.methods.base import Context
from trainers.methods.generative.dcl_loss import (
    DCLBatch,
    Distillation,
    Divergence,
    annealing,
    dcl_loss,
    lm_targets,
    reconstruction_targets,
)
from trainers.methods.generative.prompts import Row
from trainers.methods.generative.replay import Pseudo, ReplayMethod, ReplaySettings, pseudo_samples
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.models.continuations import (
    Continuation,
    collate,
    collate_inputs,
    hidden_states,
    negative_log_likelihood,
)
from trainers.models.cuda_graphs import Losses
from trainers.models.decoder import Decoder
from trainers.models.latent import Latent, LatentKind
from trainers.models.packing import to_device
from trainers.training import sample, trainable

PROBED_ROWS = 64


class DCLSettings(ReplaySettings):
    latent: LatentKind = "dirichlet"
    """The distribution of z."""
    latent_dim: int = Field(128, ge=2, le=4096)
    """The dimension of z, which the paper calls K."""
    latent_rate_factor: float = Field(1.0, gt=0)
    """The learning rate of the new layers around z, as a multiple of `learning_rate`."""
    reader_layers: int = Field(0, ge=0)
    """The number of layers in the second language model, which encodes z. 0 keeps them all."""
    reconstruction_weight: float = Field(1.0, gt=0)
    """The weight of the reconstruction loss in eq. 10."""
    kl_weight: float = Field(1.0, ge=0)
    """The value that lambda, the weight of the latent KL in eq. 10, is annealed up to."""
    divergence: Divergence = "js"
    """Distil by Jensen-Shannon (eq. 7) or Kullback-Leibler (eq. 5)."""
    kd_alpha: float = Field(0.9, ge=0, le=1)
    """Alpha: the share of distillation in a pseudo row's loss."""
    kd_temperature: float = Field(2.0, gt=0)
    """Tau: the temperature by which logits are divided in distillation."""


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
        self.teacher: Distillation | None = None

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        pseudo = pseudo_samples(self, lesson, self.draw_from_prior)
        self.train(lesson, rows + self.add_teacher_states(pseudo))
        self.teacher = None
        self.probe_latent(lesson)

    def collate(self, rows: Sequence[Row], progress: float) -> DCLBatch:
        settings, device, share = self.settings, self.context.device, 1 / len(rows)
        lm = [self.weighted_targets(row, share) for row in rows]
        weight = share * settings.reconstruction_weight
        reconstruction = [reconstruction_targets(row, weight) for row in rows]
        return DCLBatch(
            collate_inputs(reconstruction, device, self.static),
            collate(lm + reconstruction, self.decoder, self.static),
            to_device([settings.kl_weight * annealing(progress)], device),
        )

    def losses(self, batch: DCLBatch, task: str) -> Losses:
        return dcl_loss(batch, self.decoder, self.shared_modules, self.latent, self.teacher)

    def trained_parameters(self, task: str) -> Iterable[Any]:
        new = trainable(self.latent.heads)
        old = trainable(self.decoder, self.shared_modules, self.latent.reader)
        rate = self.settings.learning_rate * self.settings.latent_rate_factor
        return [{"params": old}, {"params": new, "lr": rate}]

    @torch.no_grad()
    def draw_from_prior(self, task: str, count: int) -> Tensor:
        """Sample `count` values of z from a task's prior, and return them as decoder shifts."""
        prompt = Continuation(self.prompt(task).prefix, [0])  # the prior ignores the target
        prior, _ = self.latent(collate_inputs([prompt], self.context.device))
        return self.latent.shift(prior.sample((count,))[:, 0])

    def add_teacher_states(self, pseudo: list[Pseudo]) -> list[Row]:
        """Return the pseudo rows with the teacher's hidden states attached.

        The teacher is this model before it learns the new task, so its states are computed once,
        now. It reconstructs each row from the z that generated that row.
        """
        rows, settings = [row for row, _ in pseudo], self.settings
        if not rows or not settings.kd_alpha:
            return rows
        self.teacher = Distillation(
            self.decoder.table(), settings.kd_alpha, settings.kd_temperature, settings.divergence
        )
        decoder, modules = self.decoder, self.shared_modules
        shifts = torch.stack([shift for _, shift in pseudo if shift is not None])
        lm = hidden_states(decoder, list(map(lm_targets, rows)), modules)
        rebuilt = hidden_states(decoder, list(map(reconstruction_targets, rows)), modules, shifts)
        return [
            row._replace(teacher=lm_states, teacher_reconstruction=rebuilt_states)
            for row, lm_states, rebuilt_states in zip(rows, lm, rebuilt, strict=True)
        ]

    @torch.no_grad()
    def probe_latent(self, lesson: Lesson) -> None:
        """Log the reconstruction loss of dev rows from their own z and from another row's.

        If the two are close, the decoder ignores z.
        """
        unseen = sample(lesson.dev or lesson.train, PROBED_ROWS, self.rng(lesson.name, "probe"))
        if len(unseen) < 2:
            return
        probes = self.prompt(lesson.name).utterance_targets([row.text for row in unseen])
        _, posterior = self.latent(collate_inputs(probes, self.context.device))
        shift = self.latent.shift(posterior.sample())
        for name, used in ("own", shift), ("shuffled", shift.roll(1, 0)):
            loss = negative_log_likelihood(self.decoder, probes, self.shared_modules, used).mean()
            lesson.notes[f"reconstruction_{name}_z"] = float(loss)
