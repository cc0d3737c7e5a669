"""The encoder under `modular`'s adapters, read at several depths.

A sentence encoder's last layer keeps the topic and loses the wording, which is often all that
tells two intents apart (`set_alarm`, `cancel_alarm`). The lower layers still have it.
"""

import hashlib
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import normalize

from trainers.answering.spans import Words
from trainers.models.encoder import INFERENCE_TOKENS, Encoder
from trainers.models.packing import pack, to_device, token_batches
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter, SideBySide

DEPTH_WEIGHTS = (0.3, 1.0, 1.0)
"""Of the embeddings, the middle layer and the output, in the cosine of two features."""
FEW_TEXTS = 8
"""Up to so many, a pass costs little more with twice the rows, so intents and slots share one."""


class Reader:
    """The latest features are remembered, and streams share them all.

    An adapter must have finished its training.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.middle = encoder, (encoder.depth + 1) // 2
        self.for_intents: dict[str, PrefixAdapter] = {}
        self.for_slots: dict[str, PrefixAdapter] = {}
        self.mean = NO_MODULES
        """Of those for intents, under `class` and `domain`."""
        self._latest: WeakKeyDictionary[PrefixAdapter, tuple[dict[str, int], Tensor]]
        self._latest = WeakKeyDictionary()

    # As `answering.experts.Reading`

    def frozen(self, texts: Sequence[str]) -> np.ndarray:
        return self.features(texts).cpu().numpy()

    def merged(self, texts: Sequence[str]) -> np.ndarray:
        return self.merged_features(texts).cpu().numpy()

    @torch.no_grad()
    def adapted(
        self, task: str, texts: Sequence[str], words: Words
    ) -> tuple[np.ndarray, np.ndarray]:
        if words.tokens and 0 < len(texts) <= FEW_TEXTS:
            features, states = self._in_one_pass(task, texts, words)
            return features.cpu().numpy(), states.cpu().numpy()
        features = self.features(texts, self.for_intents[task]) if texts else torch.empty(0)
        groups = token_batches(
            list(map(len, words.tokens)), INFERENCE_TOKENS[self.encoder.device.type]
        )
        parts = [Words(words.tokens[group], words.firsts[group]) for group in groups]
        found = [self.word_states(part, self.for_slots[task]).cpu() for part in parts]
        return features.cpu().numpy(), torch.cat(found or [torch.empty(0)]).numpy()

    def words(self, rows: Sequence[Sequence[str]]) -> Words:
        if not rows:
            return Words([], [])
        return Words.of(rows, self.encoder.bare_tokenizer, self.encoder.wording)

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        return self.encoder.shortened(texts)

    # As tensors

    def features(self, texts: Sequence[str], adapter: PrefixAdapter = NO_MODULES) -> Tensor:
        places, features = self._latest.get(adapter, ({}, None))
        if features is None or not all(text in places for text in texts):
            places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
            features = self._shared(list(places), adapter)
            self._latest[adapter] = places, features
        return features[[places[text] for text in texts]]

    def merged_features(self, texts: Sequence[str]) -> Tensor:
        """Not kept, since the mean changes with every task."""
        return self.features(texts) if self.mean is NO_MODULES else self._compute(texts, self.mean)

    def word_states(self, words: Words, adapter: PrefixAdapter) -> Tensor:
        states = self.encoder.states(pack(words.tokens, self.encoder.device), adapter, None, True)
        return self.tagged(states, to_device(np.array(words.places, int), self.encoder.device))

    def tagged(self, states: Sequence[Tensor], places: Tensor | slice) -> Tensor:
        """What a tagger reads of some tokens, from every layer's states."""
        return torch.cat([states[self.middle][places].float(), states[-1][places].float()], 1)

    def weighted(self, pooled: Tensor) -> Tensor:
        """Features from what the encoder pooled at the three depths."""
        widths = [self.encoder.hidden_width, self.encoder.hidden_width, self.encoder.width]
        parts = zip(pooled.split(widths, 1), DEPTH_WEIGHTS, strict=True)
        return normalize(torch.cat([normalize(part) * weight**0.5 for part, weight in parts], 1))

    def _in_one_pass(self, task: str, texts: Sequence[str], words: Words) -> tuple[Tensor, Tensor]:
        encoder, rows = self.encoder, self.encoder.tokens(texts)
        batch, count = pack([*rows, *words.tokens], encoder.device), sum(map(len, rows))
        both = SideBySide(self.for_intents[task], self.for_slots[task], count)
        states = encoder.states(batch, both, every_layer=True)
        lengths = to_device(list(map(len, rows)), encoder.device)
        own = [layer[:count] for layer in states]
        pooled = encoder.pooled(own, lengths, batch.positions[:count], (0, self.middle))
        places = to_device(count + np.array(words.places, int), encoder.device)
        return self.weighted(pooled), self.tagged(states, places)

    def _shared(self, texts: list[str], adapter: PrefixAdapter) -> Tensor:
        cache = self.encoder.cache
        if cache.store is None:
            return self._compute(texts, adapter)
        weights = hashlib.sha256(safetensors.torch.save(adapter.state_dict())).hexdigest()
        key = (texts, self.encoder.max_tokens, weights)
        trained = adapter is not NO_MODULES
        saved = cache.get(
            "depths", key, lambda: {"features": self._compute(texts, adapter)}, trained
        )
        return saved["features"].to(self.encoder.device)

    def _compute(self, texts: Sequence[str], adapter: PrefixAdapter) -> Tensor:
        return self.weighted(self.encoder.embed(texts, adapter, layers=(0, self.middle)))
