"""Adding packed attention, adapters and dropout to an unmodified ("stock") transformers model.

Attention is replaced through transformers' attention interface, and the rest is added with hooks.
There is no list of supported architectures. Instead, `Stock.plug_in` checks that the model's output
is unchanged.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.errors import BackboneError, summarise
from trainers.models.attention import AttentionOptions
from trainers.models.backbone import Backbone
from trainers.models.forward_pass import Linear, current
from trainers.models.linear import linear
from trainers.models.packing import Tokens
from trainers.models.prefix_adapter import PrefixAdapter

NAME = "everlearn"
TOLERANCE = 1e-3
"""The largest allowed difference from the stock model's output, relative to its largest value."""
PROBE_TOKENS = 600
_checked: set[tuple[str, type]] = set()


class Stock(nn.Module):
    """The base class of `Encoder` and `Decoder`, which holds a frozen transformers model.

    There is no training mode: dropout is active whenever gradients are enabled.
    """

    def __init__(self, model: Any, dropout: float) -> None:
        super().__init__()
        self.model, self.dropout = model.requires_grad_(False), dropout
        self.device, self.dtype = torch.device("cpu"), torch.float32
        config = model.config
        self.hidden_width, self.depth = config.hidden_size, config.num_hidden_layers
        heads = config.num_attention_heads
        self.key_heads = getattr(config, "num_key_value_heads", None) or heads
        self.head_width = getattr(config, "head_dim", None) or self.hidden_width // heads

    def new_modules(self, prefix_length: int, rank: int) -> PrefixAdapter:
        """Create a new prefix and adapters that fit this model, on its device."""
        heads = (self.key_heads, self.head_width)
        modules = PrefixAdapter(self.depth, self.hidden_width, heads, prefix_length, rank)
        return modules.to(self.device)

    def plug_in(
        self,
        backbone: Backbone,
        limit: int,
        plain: Callable[[Tensor], Tensor],
        packed: Callable[[Sequence[Tokens]], Tensor],
    ) -> None:
        """Install the attention function and hooks, and raise if they change the model's output.

        `plain` runs the unmodified model on one row, and `packed` runs our path on several. They
        are compared on arbitrary tokens, in rows of at most `limit`, once for each backbone in a
        process.
        """
        window = getattr(self.model.config, "sliding_window", None) or 0
        longest = min(limit, max(window + 9, 40), PROBE_TOKENS)
        rows = [[5 + (7 * n + n * n) % 90 for n in range(size)] for size in (longest, 7, 3)]
        known = (key := (backbone.revision, type(self))) in _checked
        try:
            with torch.no_grad():
                expected = [] if known else [plain(torch.tensor([row]))[0] for row in rows]
                _install(self.model)
                if known:
                    return
                found, wanted = packed(rows), torch.cat(expected)
            if not (found - wanted).abs().max() <= TOLERANCE * wanted.abs().max():
                raise ValueError("its output on packed rows differs from its usual output")
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise BackboneError(
                f"The backbone {backbone.name}, of type {self.model.config.model_type}, cannot be "
                f"used ({summarise(error).removeprefix('ValueError: ')})."
            ) from error
        _checked.add(key)

    def require_every_layer(self) -> None:
        """At the end of a pass, raise unless every layer used our attention function.

        A layer with its own attention would let the packed rows see each other.
        """
        if (state := current.get()) and state.layers != self.depth:
            raise ValueError("its layers do not all use transformers' attention interface")


def layers_of(model: Any) -> Any:
    """Find the model's list of transformer layers."""
    depth = model.config.num_hidden_layers
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise ValueError("it has no list of layers")


def output_projections(layer: nn.Module, width: int) -> list[str]:
    """The names of the attention's and the feed-forward's output projections in a layer.

    They are taken to be the last two linear layers whose output has the model's width.
    """
    from transformers.pytorch_utils import Conv1D

    return [
        name
        for name, part in layer.named_modules()
        if isinstance(part, nn.Linear | Conv1D) and part.weight.shape[type(part) is Conv1D] == width
    ][-2:]


def _install(model: Any) -> None:
    """Switch the model to our attention function and linear layers, and register the hooks."""
    from transformers.pytorch_utils import Conv1D

    _register()
    model.config._attn_implementation = NAME
    if model.config.model_type == "mpnet":
        from trainers.models.mpnet import plug_in_attention

        plug_in_attention(model)
    width, layers = model.config.hidden_size, layers_of(model)
    for layer in layers:
        for part in layer.modules():
            if type(part) is nn.Linear:
                part.__class__ = Linear
            elif type(part) is Conv1D:
                part.forward = partial(_transposed_linear, part.weight, part.bias)
    layers[0].register_forward_pre_hook(_drop_embeddings)
    for index, layer in enumerate(layers):
        attention, feed_forward = map(layer.get_submodule, output_projections(layer, width))
        attention.register_forward_hook(_drop_output)
        feed_forward.register_forward_hook(partial(_adapt, index))
    if last := getattr(layers[-1], "mlp", None):
        last.register_forward_pre_hook(_select_kept)
        last.register_forward_hook(_restore_kept)


@cache
def _register() -> None:
    """Register our attention and mask functions with transformers, once."""
    from transformers import AttentionInterface, AttentionMaskInterface, masking_utils

    def mask(*arguments: Any, **options: Any) -> Any:
        return None if current.get() else masking_utils.sdpa_mask(*arguments, **options)

    AttentionInterface.register(NAME, partial(_attention, AttentionInterface()["sdpa"]))
    AttentionMaskInterface.register(NAME, mask)


def _attention(
    plain: Callable[..., Any], module: Any, *inputs: Tensor, **options: Any
) -> tuple[Tensor, None]:
    """The attention function that transformers calls. Outside a pass it falls back on `plain`.

    `inputs` are the queries, keys and values as [1, heads, tokens, width], and a mask.
    """
    if (state := current.get()) is None:
        return plain(module, *inputs, **options)
    if extra := [name for name in ("softcap", "s_aux") if options.get(name) is not None]:
        raise ValueError(f"its attention has {extra[0]}")
    causal = options.get("is_causal", getattr(module, "is_causal", False))
    attention_options = AttentionOptions(
        options.get("scaling"), bool(causal), options.get("sliding_window")
    )
    query, key, value = (part[0].transpose(0, 1).to(inputs[2].dtype) for part in inputs[:3])
    state.layers += 1
    return state.attention(state.layers - 1, query, key, value, attention_options)[None], None


def _transposed_linear(weight: Tensor, bias: Tensor, rows: Tensor) -> Tensor:
    """A replacement for the forward pass of GPT-2's `Conv1D`, whose weight is transposed."""
    if (state := current.get()) is None or not rows.is_cpu:
        return functional.linear(rows, weight.T, bias)
    return linear(rows, weight, bias, state.dtype, transposed=True)


def _drop(hidden: Tensor) -> Tensor:
    """Apply the current pass's dropout."""
    state = current.get()
    if state and state.dropout and torch.is_grad_enabled():
        return functional.dropout(hidden, state.dropout)
    return hidden


def _drop_embeddings(layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return _drop(inputs[0]), *inputs[1:]


def _drop_output(projection: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return _drop(output)


def _adapt(layer: int, projection: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    if (state := current.get()) is None:
        return output
    return state.modules.adapt(layer, _drop(output).flatten(0, -2)).view(output.shape)


def _select_kept(feed_forward: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor] | None:
    """Give the last feed-forward layer only the tokens in `ForwardPass.keep`."""
    if (state := current.get()) is None or state.keep is None:
        return None
    return (inputs[0].index_select(1, state.keep),)


def _restore_kept(feed_forward: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    """Scatter that layer's output back to all tokens, with zeros for those that were skipped."""
    if (state := current.get()) is None or state.keep is None:
        return output
    return output.new_zeros(1, state.tokens, output.shape[2]).index_copy_(1, state.keep, output)
