"""Plugging packed attention, adapters and dropout into a stock transformers model.

Attention goes in through transformers' attention interface, and the rest through hooks. Whether
that serves an architecture is not looked up but tried: see `Stock.plug_in`.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.errors import BackboneError, summarise
from trainers.models.attention import Style
from trainers.models.backbone import Backbone
from trainers.models.forward_pass import Linear, current
from trainers.models.linear import linear
from trainers.models.packing import Tokens
from trainers.models.prefix_adapter import PrefixAdapter

NAME = "everlearn"
TOLERANCE = 1e-3
"""Of the difference from the stock model's output in float32, as a share of its largest value."""
PROBE_TOKENS = 600
_checked: set[tuple[str, type]] = set()


class Stock(nn.Module):
    """A frozen stock model. Dropout acts only when gradients are on."""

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
        """Refuse the model unless `packed` then gives what `plain` gave before, for every token."""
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
                raise ValueError("on packed rows, its output is not its own plain one")
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise BackboneError(
                f"The backbone {backbone.name}, of type {self.model.config.model_type}, cannot be "
                f"used ({summarise(error).removeprefix('ValueError: ')})."
            ) from error
        _checked.add(key)

    def require_every_layer(self) -> None:
        """Call it at the end of a pass. A layer that attends in its own way would mix the rows."""
        if (state := current.get()) and state.layers != self.depth:
            raise ValueError("its layers do not all use transformers' attention interface")


def layers_of(model: Any) -> Any:
    depth = model.config.num_hidden_layers
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise ValueError("it has no list of layers")


def output_projections(layer: nn.Module, width: int) -> list[str]:
    """The names of attention's and the feed-forward's: the last two into the residual stream."""
    from transformers.pytorch_utils import Conv1D

    return [
        name
        for name, part in layer.named_modules()
        if isinstance(part, nn.Linear | Conv1D) and part.weight.shape[type(part) is Conv1D] == width
    ][-2:]


def _install(model: Any) -> None:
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
    from transformers import AttentionInterface, AttentionMaskInterface, masking_utils

    def mask(*arguments: Any, **options: Any) -> Any:
        return None if current.get() else masking_utils.sdpa_mask(*arguments, **options)

    AttentionInterface.register(NAME, partial(_attention, AttentionInterface()["sdpa"]))
    AttentionMaskInterface.register(NAME, mask)


def _attention(
    plain: Callable[..., Any], module: Any, *inputs: Tensor, **options: Any
) -> tuple[Tensor, None]:
    """`inputs` are the queries, keys and values as [1, heads, tokens, width], and a mask."""
    if (state := current.get()) is None:
        return plain(module, *inputs, **options)
    if extra := [name for name in ("softcap", "s_aux") if options.get(name) is not None]:
        raise ValueError(f"its attention has {extra[0]}")
    causal = options.get("is_causal", getattr(module, "is_causal", False))
    style = Style(options.get("scaling"), bool(causal), options.get("sliding_window"))
    query, key, value = (part[0].transpose(0, 1).to(inputs[2].dtype) for part in inputs[:3])
    state.layers += 1
    return state.attention(state.layers - 1, query, key, value, style)[None], None


def _transposed_linear(weight: Tensor, bias: Tensor, rows: Tensor) -> Tensor:
    """GPT-2's `Conv1D`."""
    if (state := current.get()) is None or not rows.is_cpu:
        return functional.linear(rows, weight.T, bias)
    return linear(rows, weight, bias, state.dtype, transposed=True)


def _drop(hidden: Tensor) -> Tensor:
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
    """The last feed-forward skips the tokens whose states nothing will read."""
    if (state := current.get()) is None or state.keep is None:
        return None
    return (inputs[0].index_select(1, state.keep),)


def _restore_kept(feed_forward: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    if (state := current.get()) is None or state.keep is None:
        return output
    return output.new_zeros(1, state.tokens, output.shape[2]).index_copy_(1, state.keep, output)
