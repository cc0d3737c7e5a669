"""A wrapper that runs a transformers causal language model on packed tokens."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from trainers.errors import InputError
from trainers.models.attention import LayerAttention, PackedAttention
from trainers.models.backbone import Backbone
from trainers.models.forward_pass import ForwardPass
from trainers.models.head import OutputTable
from trainers.models.linear import derived
from trainers.models.packing import Packed, Tokens, pack
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter
from trainers.models.stock import Stock, layers_of
from trainers.store.state import mark_pretrained


class Decoder(Stock):
    """A causal language model. Its weights are frozen until `unfreeze` is called."""

    def __init__(
        self,
        backbone: Backbone,
        device: torch.device,
        dropout: float = 0.0,
        layers: int = 0,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """Load the model. If `layers` is not 0, only that many of its first layers are kept."""
        check_decoder(backbone)
        changes: dict[str, Any] = {}
        if backbone.config.get("activation_function") == "gelu_new":
            changes["activation_function"] = "gelu_pytorch_tanh"  # the same function, but fused
        model = backbone.load_model("AutoModelForCausalLM", **changes)
        if 0 < layers < model.config.num_hidden_layers:
            del layers_of(model)[layers:]
            model.config.num_hidden_layers = layers
        super().__init__(model, dropout)
        self.width = self.hidden_width
        self.max_positions = getattr(model.config, "max_position_embeddings", 1024)
        self.plug_in(backbone, self.max_positions, lambda ids: model(ids).logits, self._logits)
        self.device, self.dtype = device, dtype
        mark_pretrained(self.to(device))

    @property
    def head(self) -> Tensor:
        """The output layer's weight, as [vocabulary, width]."""
        return self.model.get_output_embeddings().weight

    def table(self) -> OutputTable:
        """The current output layer as an `OutputTable`, cached until the weight changes."""
        head, dtype = self.head, self.dtype
        return derived(head, dtype, lambda reused: OutputTable(head, dtype, reused))

    def unfreeze(self, embeddings: bool, head: bool) -> None:
        """Make the layers trainable, and the embeddings and output layer if asked.

        An output layer that is tied to the embeddings follows `embeddings`.
        """
        self.requires_grad_()
        self.head.requires_grad_(head)
        self.model.get_input_embeddings().requires_grad_(embeddings)

    def states(
        self, batch: Packed, modules: PrefixAdapter = NO_MODULES, shift: Tensor | None = None
    ) -> Tensor:
        """The final hidden state of each token of a batch."""
        return self(batch.ids, batch.positions, PackedAttention(batch, modules), modules, shift)

    def forward(
        self,
        ids: Tensor,
        positions: Tensor,
        attention: LayerAttention,
        modules: PrefixAdapter = NO_MODULES,
        shift: Tensor | None = None,
        keep: Tensor | None = None,
    ) -> Tensor:
        """Return the final hidden states.

        `shift` is [tokens, 2 * width]. Its first half is added to each token's embedding, and its
        second half to the final state. DCL conditions the model on z in this way.

        If `keep` is given, only the states at those indices are returned, and the last feed-forward
        layer skips the other tokens.
        """
        embedded = self.model.get_input_embeddings()(ids)
        if shift is not None:
            embedded = embedded + shift[:, : self.width]
        state = ForwardPass(attention, modules, self.dtype, self.dropout, keep, len(ids))
        with state.running(self.device):
            # Without a mask, transformers would look for packed rows, which synchronises the GPU.
            inputs = {"inputs_embeds": embedded[None], "position_ids": positions[None]}
            inputs["attention_mask"] = torch.ones_like(positions[None], dtype=torch.bool)
            hidden = self.model.base_model(**inputs, use_cache=False).last_hidden_state[0].float()
            self.require_every_layer()
        if shift is not None:
            hidden = hidden + shift[:, self.width :]
        return hidden if keep is None else hidden[keep]

    def _logits(self, rows: Sequence[Tokens]) -> Tensor:
        """The logits of the packed path, for the check in `plug_in`.

        Each row's first two tokens serve as its prompt.
        """
        prompts, numbers = [row[:2] for row in rows], range(len(rows))
        batch = pack([row[2:] for row in rows], self.device, prompts, numbers)
        return self.states(batch)[batch.parent.argsort(stable=True)] @ self.head.T


def check_decoder(backbone: Backbone) -> None:
    """Raise if the config shows that the backbone is not a causal language model.

    Other incompatibilities are found when the model is loaded.
    """
    masked = "bert" in (kind := backbone.config.get("model_type", "")) or kind == "mpnet"
    if backbone.config.get("is_encoder_decoder") or (masked and not backbone.is_causal):
        raise InputError(
            f"The backbone {backbone.name} is of type {kind}. This needs a causal language model."
        )
