"""The loss of DCL (Zeng et al.), in the order of the paper's equations.

Each term of the loss is a weighted sum over tokens. `lm_targets` and `reconstruction_targets` list
a row's tokens with their weights, and `batch_loss` adds up the tokens' losses. A token's loss is
its cross-entropy, or `Distillation.loss` if its row has a teacher. `dcl_loss` is the total.

The baselines also train on eq. 1, and L2KD distils by eq. 5.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution

from trainers.methods.generative.prompts import Row
from trainers.models.continuations import Batch, Continuation, Inputs, batch_loss
from trainers.models.cuda_graphs import Losses
from trainers.models.decoder import Decoder
from trainers.models.head import OutputTable
from trainers.models.latent import Latent
from trainers.models.prefix_adapter import PrefixAdapter

Divergence = Literal["js", "kl"]
ANNEALING_CYCLES = 4
RISING_SHARE = 0.9
"""The share of an annealing cycle during which lambda rises."""


def lm_targets(row: Row, sequence_weight: float = 1, answer_weight: float = 1) -> Continuation:
    """Eq. 1: L_LM = -log p(g(x), y) - log p(y | g(x)), as a weight for each token.

    g(x) is the utterance inside its prompt, and y is the answer. The first term covers every
    token and the second only the answer's, which therefore get both weights. If the row has a
    teacher, its tokens after the prefix are distilled, which gives eq. 9.
    """
    question = row.utterance + row.postfix
    weights = [sequence_weight] * len(question)
    weights += [sequence_weight + answer_weight] * len(row.answer)
    return Continuation(row.prefix, question + row.answer, weights, sequence_weight, row.teacher)


def reconstruction_targets(row: Row, weight: float = 1) -> Continuation:
    """Eq. 2: L_Rec = -log p(x | z, c), over the utterance and the quotation mark that ends it.

    c is the task's prefix. If the row has a teacher, the tokens are distilled, which gives eq. 8.
    """
    targets = row.utterance + row.postfix[:1]
    return Continuation(row.prefix, targets, weight, teacher=row.teacher_reconstruction)


def latent_kl(posterior: Distribution, prior: Distribution) -> Tensor:
    """Eq. 4: KL(q(z | x, c) || p(z | c)), averaged over the rows.

    For two Dirichlet distributions, torch computes the closed form that the paper gives.
    """
    return torch.distributions.kl_divergence(posterior, prior).mean()


def kl_divergence(student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
    """L_KL in eq. 5: KL(teacher || student) for each token, from log-probabilities.

    Also returns the gradient with respect to the student's logits, which is the student's
    probabilities minus the teacher's.
    """
    target = teacher.exp()
    return torch.linalg.vecdot(target, teacher - student), student.exp().sub_(target)


def js_divergence(student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 6: (KL(p || m) + KL(q || m)) / 2 with m = (p + q) / 2, from log-probabilities.

    p is the student and q the teacher. Also returns the gradient with respect to the student's
    logits, which is p (log(p / m) - KL(p || m)) / 2. The operations are in place to save memory.
    """
    p, q = student.exp(), teacher.exp()
    log_m = p.lerp(q, 0.5).clamp_(min=torch.finfo(p.dtype).tiny).log_()
    terms = (student - log_m).mul_(p)
    kl_p_m = terms.sum(1)
    kl_q_m = -log_m.sub_(teacher).mul_(q).sum(1)
    gradient = terms.addcmul_(p, kl_p_m[:, None], value=-1).mul_(0.5)
    return (kl_p_m + kl_q_m) / 2, gradient


DIVERGENCES = {"js": js_divergence, "kl": kl_divergence}


class Distillation(NamedTuple):
    """The loss of a token that has a teacher. It implements `models.head.Teacher`."""

    table: OutputTable
    """The teacher's output layer."""
    alpha: float
    temperature: float
    divergence: Divergence

    def logits(self, states: Tensor) -> Tensor:
        """The teacher's logits divided by tau, from its cached hidden states."""
        return self.table.logits(states / self.temperature)

    def loss(
        self, logits: Tensor, teacher_logits: Tensor, cross_entropy: Tensor, gradient: Tensor
    ) -> Tensor:
        """Eq. 7 with JS, or eq. 5 with KL: alpha tau^2 divergence + (1 - alpha) cross-entropy.

        `gradient` comes in as the cross-entropy's, and is changed in place to that of this loss.
        """
        alpha, tau = self.alpha, self.temperature
        student, teacher = (logits / tau).log_softmax(1), teacher_logits.log_softmax(1)
        divergence, divergence_gradient = DIVERGENCES[self.divergence](student, teacher)
        # The chain rule through logits / tau cancels one factor of tau^2.
        gradient.mul_(1 - alpha).add_(divergence_gradient, alpha=alpha * tau)
        return torch.lerp(cross_entropy, divergence * tau**2, alpha)


class DCLBatch(NamedTuple):
    """The tensors of one training step."""

    utterances: Inputs
    """The input of the VAE's encoder."""
    targets: Batch
    """The `lm_targets` of all rows, followed by their `reconstruction_targets`."""
    kl_weight: Tensor
    """Lambda at this step. It is a tensor so that a CUDA graph sees it change."""


def dcl_loss(
    batch: DCLBatch,
    decoder: Decoder,
    modules: PrefixAdapter,
    latent: Latent,
    teacher: Distillation | None,
) -> Losses:
    """Eq. 10: L_LM + lambda L_KL + L_Rec, averaged over the rows.

    Only pseudo rows have a teacher, so they get eq. 8 and 9, and real rows get eq. 3. The
    `lm_loss` and `reconstruction_loss` that are returned for logging leave out distillation.
    """
    prior, posterior = latent(batch.utterances)
    kl = latent_kl(posterior, prior)
    shift = latent.shift(posterior.rsample())  # z conditions only the reconstruction targets
    lm_and_reconstruction, by_row = batch_loss(decoder, batch.targets, modules, shift, teacher)
    lm, reconstruction = by_row.view(2, -1).mean(1)
    loss = lm_and_reconstruction + batch.kl_weight[0] * kl
    return {"loss": loss, "lm_loss": lm, "reconstruction_loss": reconstruction, "latent_kl": kl}


def annealing(progress: float) -> float:
    """Lambda in eq. 10, as a share of its full value, once `progress` of a task is done.

    The paper gives no schedule. Here lambda rises linearly in each cycle, then stays at 1.
    """
    within_cycle = (progress * ANNEALING_CYCLES) % 1
    if within_cycle == 0:  # the last step of a cycle
        return 1.0
    return min(1.0, within_cycle / RISING_SHARE)
