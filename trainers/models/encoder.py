"""A wrapper that runs a transformers encoder on packed tokens, and pools sentence features."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from trainers.answering.text import TextPreprocessor
from trainers.errors import InputError
from trainers.models.attention import PackedAttention
from trainers.models.backbone import Backbone
from trainers.models.forward_pass import ForwardPass
from trainers.models.packing import Packed, Tokens, pack, to_device, token_batches
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter
from trainers.models.sentence_head import SentenceConfig, dense_layers, pool
from trainers.models.stock import Stock
from trainers.models.tokens import tokenise
from trainers.store.cache import Cache
from trainers.store.state import mark_pretrained

INFERENCE_TOKENS = {"cpu": 1024, "cuda": 16384}
"""The most tokens in a batch that needs no gradients."""


class Encoder(Stock):
    """A sentence encoder with its tokenizer. It is frozen until `requires_grad_()` is called."""

    def __init__(
        self,
        backbone: Backbone,
        device: torch.device,
        max_tokens: int = 128,
        dropout: float = 0.0,
        cache: Cache | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        check_encoder(backbone)
        super().__init__(backbone.load_model("AutoModel", optional="pooler."), dropout)
        if hasattr(self.model, "pooler"):
            self.model.pooler = None
        self.tokenizer, self.cache = backbone.load_tokenizer(), cache or Cache()
        self.spells_emoji = True
        """Whether emoji are replaced with their names before tokenising."""
        self.cuda_graphs = False
        """Whether `training_encoder` replays CUDA graphs, which train only the modules."""
        self.sentence = SentenceConfig.of(backbone)
        self.dense = dense_layers(backbone, self.sentence).requires_grad_(False)
        widths = [layer.out_features for layer in self.dense if isinstance(layer, nn.Linear)]
        self.width = widths[-1] if widths else self.hidden_width * len(self.sentence.pooling)
        """The dimension of the sentence features."""
        self.unpooled_tokens = 0 if self.sentence.pools_prompt else self._prompt_tokens()
        """The number of leading tokens that pooling leaves out."""
        # RoBERTa and similar models number their positions from the padding token's id plus 1.
        padding = getattr(getattr(self.model, "embeddings", None), "padding_idx", None)
        self.first_position = 0 if padding is None else padding + 1
        limit = getattr(self.model.config, "max_position_embeddings", 512) - self.first_position
        self.max_tokens = min(max_tokens, limit)
        self.plug_in(
            backbone,
            limit,
            lambda ids: self.model(ids).last_hidden_state,
            lambda rows: self.states(pack(rows, self.device))[-1],
        )
        self.device, self.dtype = device, dtype
        mark_pretrained(self.to(device))

    # Text

    @property
    def wording(self) -> TextPreprocessor:
        """The preprocessing that is applied to texts before they are tokenised."""
        return TextPreprocessor(self.sentence.prompt, self.sentence.lower_case, self.spells_emoji)

    @cached_property
    def bare_tokenizer(self) -> Any:
        """A copy of the tokenizer that needs only the `tokenizers` library.

        It truncates, and treats the text of special tokens as plain text.
        """
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        tokenizer.encode_special_tokens = True
        return tokenizer

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenise and truncate the texts. Every row gets at least one token."""
        limit = {"truncation": True, "max_length": self.max_tokens}
        rows = tokenise(self.tokenizer, self.wording(texts), self.cache, **limit)
        return [row or [self.tokenizer.eos_token_id or 0] for row in rows]

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        """Whether each text is truncated. Texts that are clearly short enough are not tokenised."""
        allowed, added = self.max_tokens, len(self.sentence.prompt.encode()) + 3
        long = [text for text in texts if len(text) + added > allowed or not text.isascii()]
        limit = {"truncation": True, "max_length": allowed + 1}
        rows = tokenise(self.tokenizer, self.wording(long), Cache(), **limit)
        truncated = {text for text, row in zip(long, rows, strict=True) if len(row) > allowed}
        return [text in truncated for text in texts]

    def _prompt_tokens(self) -> int:
        """Count the prompt's tokens, including leading special tokens but not a trailing one."""
        ids = self.tokenizer(self.sentence.prompt)["input_ids"] if self.sentence.prompt else []
        return len(ids) - (bool(ids) and ids[-1] in self.tokenizer.all_special_ids)

    # Features

    def states(
        self,
        batch: Packed,
        modules: PrefixAdapter = NO_MODULES,
        token_types: Sequence[Tokens] | None = None,
        every_layer: bool = False,
    ) -> list[Tensor]:
        """Return a list that ends with the tokens' final hidden states.

        With `every_layer`, it begins with the embeddings and the output of each earlier layer.
        """
        inputs: dict[str, Any] = {"position_ids": batch.positions[None] + self.first_position}
        if token_types is not None:
            inputs["token_type_ids"] = to_device([list(chain(*token_types))], self.device)
        state = ForwardPass(PackedAttention(batch, modules), modules, self.dtype, self.dropout)
        with state.running(self.device):
            output = self.model(batch.ids[None], output_hidden_states=every_layer, **inputs)
            self.require_every_layer()
        earlier = output.hidden_states[:-1] if every_layer else ()
        return [hidden[0] for hidden in (*earlier, output.last_hidden_state)]

    def forward(
        self,
        rows: Sequence[Tokens],
        modules: PrefixAdapter = NO_MODULES,
        layers: Sequence[int] = (),
    ) -> Tensor:
        """Return one float32 feature vector for each row.

        If `layers` is given, the row's mean states after those layers are concatenated in front of
        it. Layer 0 is the embeddings.
        """
        batch, lengths = pack(rows, self.device), to_device(list(map(len, rows)), self.device)
        states = self.states(batch, modules, every_layer=bool(layers))
        return self.pooled(states, lengths, batch.positions, layers)

    def pooled(
        self, states: Sequence[Tensor], lengths: Tensor, positions: Tensor, layers: Sequence[int]
    ) -> Tensor:
        """Pool token states into the features that `forward` returns."""

        def pool_layer(layer: int, mode: str) -> Tensor:
            return pool(states[layer].float(), lengths, positions, mode, self.unpooled_tokens)

        features = self.dense(
            torch.cat([pool_layer(-1, mode) for mode in self.sentence.pooling], 1)
        )
        return torch.cat([*(pool_layer(layer, "mean") for layer in layers), features], 1)

    @torch.no_grad()
    def embed(
        self, texts: Sequence[str], modules: PrefixAdapter = NO_MODULES, layers: Sequence[int] = ()
    ) -> Tensor:
        """Features of any number of texts, without gradients."""
        if not texts:
            return torch.empty(0, len(layers) * self.hidden_width + self.width, device=self.device)
        return _by_length(self.tokens(texts), lambda rows: self(rows, modules, layers), self.device)

    def frozen_features(self, texts: Sequence[str]) -> Tensor:
        """The frozen backbone's features, cached so that all streams share them."""
        assert not next(self.parameters()).requires_grad, "this encoder is being trained"
        key = (list(texts), self.max_tokens)
        saved = self.cache.get("features", key, lambda: {"features": self.embed(texts)})
        return saved["features"].to(self.device)


def _by_length(
    rows: Sequence[Tokens], encode: Callable[[Sequence[Tokens]], Tensor], device: torch.device
) -> Tensor:
    """Encode each distinct row once, in batches of similar length to reduce padding."""
    distinct = sorted(dict.fromkeys(map(tuple, rows)), key=len)
    groups = token_batches(list(map(len, distinct)), INFERENCE_TOKENS[device.type])
    places = {row: place for place, row in enumerate(distinct)}
    features = torch.cat([encode(distinct[group]) for group in groups])
    return features[to_device([places[tuple(row)] for row in rows], device)]


def check_encoder(backbone: Backbone) -> None:
    """Raise if the config shows that the backbone is not a usable encoder.

    Other incompatibilities are found when the model is loaded.
    """
    for_sentences = any(backbone.folder.glob("*_Pooling"))
    if backbone.config.get("is_encoder_decoder") or (backbone.is_causal and not for_sentences):
        raise InputError(f"The backbone {backbone.name} generates text. This needs an encoder.")
    if backbone.config.get("position_embedding_type", "absolute").startswith("relative"):
        raise InputError(f"The backbone {backbone.name} must use absolute position embeddings.")
    SentenceConfig.of(backbone)
