"""Reference versions of PLE's and DCL's losses, on padded batches and stock transformers models.

The benchmarks time the fast paths against them, and the tests check that the two agree.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.distributions import kl_divergence
from torch.nn import functional
from transformers import masking_utils

from trainers.methods.base import Context
from trainers.methods.generative.dcl import DCL
from trainers.methods.generative.dcl_loss import annealing
from trainers.methods.generative.prompts import Row
from trainers.models.latent import distribution, standardise
from trainers.models.packing import Tokens
from trainers.models.precision import autocast
from trainers.models.prefix_adapter import PrefixAdapter


def padded(rows: Sequence[Sequence[float]], device: torch.device, side: str = "right") -> Tensor:
    tensors = [torch.tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, True, padding_side=side).to(device)


def mask_of(rows: Sequence[Tokens], device: torch.device, side: str = "right") -> Tensor:
    return padded([[1] * len(row) for row in rows], device, side)


class PlainEncoder:
    """A stock BERT, with the prefix in its attention function and the adapters in hooks."""

    def __init__(self, modules: PrefixAdapter, context: Context) -> None:
        self.model = context.backbone.load_model("AutoModel").requires_grad_(False)
        self.device, self.dtype = context.device, context.dtype
        self.model.to(self.device)

        def attention(layer: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, **_: Any) -> Any:
            prefix = modules.prefixes[layer.layer_idx].transpose(1, 2).to(v.dtype)
            k, v = (
                torch.cat([front.expand(len(q), -1, -1, -1), part], 2)
                for front, part in zip(prefix, (k, v), strict=True)
            )
            mask = None if mask is None else functional.pad(mask, (modules.prefix_length, 0))
            return functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2), None

        transformers.AttentionInterface.register("prefix", attention)
        transformers.AttentionMaskInterface.register("prefix", masking_utils.eager_mask)
        self.model.set_attn_implementation("prefix")
        for layer, adapter in zip(self.model.encoder.layer, modules.adapters, strict=True):
            layer.output.dense.register_forward_hook(lambda _, __, out, f=adapter: f(out))

    def __call__(self, rows: Sequence[Tokens]) -> Tensor:
        mask = mask_of(rows, self.device)
        with autocast(self.device, self.dtype):
            states = self.model(padded(rows, self.device), mask).last_hidden_state
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class PlainDCL(torch.nn.Module):
    """A reference copy of a DCL with `tuning=full`. Its teacher is a frozen copy of its decoder."""

    def __init__(self, method: DCL) -> None:
        super().__init__()
        self.settings, self.device = method.settings, method.context.device
        self.decoder = method.context.backbone.load_model("AutoModelForCausalLM").to(self.device)
        self.decoder.load_state_dict(method.decoder.model.state_dict())
        self.teacher = copy.deepcopy(self.decoder).requires_grad_(False)
        self.latent = copy.deepcopy(method.latent)
        self.autocast = lambda: autocast(self.device, method.decoder.dtype)

    def loss(self, rows: Sequence[Row], shifts: Sequence[Tensor | None], progress: float) -> Tensor:
        """DCL's eq. 10.

        `shifts` has the shift that generated each pseudo row, and None for each real row.
        """
        settings = self.settings
        prior = distribution(settings.latent, self._latent_parameters("prior", rows))
        posterior = distribution(settings.latent, self._latent_parameters("posterior", rows))
        shift = self.latent.shift(posterior.rsample())
        whole, answer = settings.sequence_weight, settings.answer_weight
        sequences = [[*row.prefix, *row.utterance, *row.postfix, *row.answer] for row in rows]
        weights = [
            [whole] * (len(sequence) - len(row.answer) - 1) + [whole + answer] * len(row.answer)
            for row, sequence in zip(rows, sequences, strict=True)
        ]
        total = self._token_loss(rows, sequences, weights, shifts, None)
        sequences = [[*row.prefix, *row.utterance, row.postfix[0]] for row in rows]
        weights = [
            [0.0] * (len(row.prefix) - 1)
            + [settings.reconstruction_weight] * (len(row.utterance) + 1)
            for row in rows
        ]
        total = total + self._token_loss(rows, sequences, weights, shifts, shift)
        kl = kl_divergence(posterior, prior).mean()
        return total / len(rows) + settings.kl_weight * annealing(progress) * kl

    def _after_prompt(self, rows: Sequence[Row], width: int) -> Tensor:
        """A mask of the positions from each row's last prompt token on."""
        starts = torch.tensor([len(row.prefix) - 1 for row in rows], device=self.device)
        return torch.arange(width, device=self.device) >= starts[:, None]

    def _latent_parameters(self, head: str, rows: Sequence[Row]) -> Tensor:
        """The parameters of each row's prior or posterior, as `head` says."""
        is_posterior = head == "posterior"
        inputs = [
            [*row.prefix, *row.utterance] if is_posterior else row.prefix[:-1] for row in rows
        ]
        mask = mask_of(inputs, self.device)
        with self.autocast():
            body = self.latent.reader.model.base_model
            states = body(padded(inputs, self.device), attention_mask=mask, use_cache=False)[0]
        states = functional.layer_norm(states.float(), states.shape[2:])
        pooled = mask.bool() & (self._after_prompt(rows, mask.shape[1]) == is_posterior)
        scores = self.latent.heads["pooling"](states)[..., 0] / states.shape[2] ** 0.5
        weights = scores.masked_fill(~pooled, -torch.inf).softmax(1)
        features = (weights[..., None] * states).sum(1)
        names = [row.task for row in rows]
        groups = torch.tensor([names.index(name) for name in names], device=self.device)
        scaled = standardise(features, groups) if is_posterior else functional.normalize(features)
        return self.latent.heads[head](scaled)

    def _token_loss(
        self,
        rows: Sequence[Row],
        sequences: list[list[int]],
        weights: list[list[float]],
        shifts: Sequence[Tensor | None],
        shift: Tensor | None,
    ) -> Tensor:
        """The weighted sum of token losses. Pseudo rows are distilled by JS divergence."""
        ids, mask = padded(sequences, self.device), mask_of(sequences, self.device)[:, :-1]
        after = self._after_prompt(rows, mask.shape[1])

        def logits(model: Any, chosen: Any, added: Tensor | None) -> Tensor:
            embedded = model.get_input_embeddings()(ids[chosen, :-1])
            first = last = embedded.new_zeros(())
            if added is not None:
                first, last = (added[:, None] * after[chosen, :, None]).chunk(2, 2)
            with self.autocast():
                inputs = {"inputs_embeds": embedded + first, "attention_mask": mask[chosen]}
                states = model.base_model(**inputs, use_cache=False).last_hidden_state
                return model.lm_head(states + last).float()

        student = logits(self.decoder, slice(None), shift)
        losses = functional.cross_entropy(
            student.flatten(0, 1), ids[:, 1:].flatten(), reduction="none"
        ).view(mask.shape)
        if pseudo := [index for index, made in enumerate(shifts) if made is not None]:
            made_by = torch.stack([made for made in shifts if made is not None])
            teacher = logits(self.teacher, pseudo, None if shift is None else made_by)
            alpha, tau = self.settings.kd_alpha, self.settings.kd_temperature
            p, q = (student[pseudo] / tau).log_softmax(2), (teacher / tau).log_softmax(2)
            middle = ((p.exp() + q.exp()) / 2).clamp(min=1e-30).log()
            js = ((p.exp() * (p - middle)).sum(2) + (q.exp() * (q - middle)).sum(2)) / 2
            mixed = alpha * tau**2 * js + (1 - alpha) * losses[pseudo]
            losses = losses.clone()
            losses[pseudo] = torch.where(after[pseudo], mixed, losses[pseudo])
        return (losses * padded(weights, self.device)).sum()


@torch.no_grad()
def plain_generate(
    model: Any,
    rows: Sequence[Tokens],
    limit: int,
    stop: list[int],
    batch: int,
    dtype: torch.dtype = torch.float32,
    **options: Any,
) -> list[list[int]]:
    """Generate with transformers, in left-padded batches. Results are padded with a stop token."""
    written = []
    for start in range(0, len(rows), batch):
        some = rows[start : start + batch]
        ids, mask = padded(some, model.device, "left"), mask_of(some, model.device, "left")
        ends = {"eos_token_id": stop, "pad_token_id": stop[0], "max_new_tokens": limit}
        with autocast(model.device, dtype):
            output = model.generate(ids, attention_mask=mask, **ends, **options)
        written += output[:, ids.shape[1] :].tolist()
    return written
