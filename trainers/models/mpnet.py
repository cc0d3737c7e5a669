"""Packed attention for MPNet, which does not use transformers' attention interface."""

from typing import Any

from torch import Tensor
from transformers.models.mpnet.modeling_mpnet import MPNetEncoder, MPNetSelfAttention

from trainers.models.attention import AttentionOptions
from trainers.models.forward_pass import current


def plug_in_attention(model: Any) -> None:
    """Switch an MPNet model's encoder and attention modules to the subclasses below."""
    model.encoder.__class__ = _Encoder
    for layer in model.encoder.layer:
        layer.attention.attn.__class__ = _Attention


class _Encoder(MPNetEncoder):
    def compute_position_bias(self, *arguments: Any, **options: Any) -> Any:
        """During a packed pass, return a function of relative positions, not a bias tensor."""
        if current.get() is None:
            return super().compute_position_bias(*arguments, **options)
        return self._bias

    def _bias(self, relative_positions: Tensor) -> Tensor:
        return self.relative_attention_bias(
            self.relative_position_bucket(relative_positions)
        ).movedim(3, 1)


class _Attention(MPNetSelfAttention):
    def forward(self, hidden: Tensor, mask: Any = None, bias: Any = None, **options: Any) -> Any:
        if (state := current.get()) is None:
            return super().forward(hidden, mask, bias, **options)
        heads = (self.num_attention_heads, -1)
        query, key, value = (
            part(hidden[0]).unflatten(1, heads) for part in (self.q, self.k, self.v)
        )
        state.layers += 1
        attended = state.attention(state.layers - 1, query, key, value, AttentionOptions(bias=bias))
        return (self.o(attended.flatten(1)[None]),)
