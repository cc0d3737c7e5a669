"""Computing and caching `modular`'s features of utterances, and its states of words."""

import hashlib
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from trainers.answering.spans import Words
from trainers.methods.encoder.depths import embed_depths, join_depths, middle_layer
from trainers.models.encoder import INFERENCE_TOKENS, Encoder
from trainers.models.packing import pack, to_device, token_batches
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter, SideBySide

FEW_TEXTS = 8
"""Up to this many texts, intents and slots share one forward pass, since doubling so small a batch
costs little."""


class Reader:
    """Runs the encoder with each task's adapters, and caches the features.

    The latest features are kept in memory, and all are shared between streams through the cache. An
    adapter must therefore be fully trained before it is passed to `features`.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.middle = encoder, middle_layer(encoder)
        self.for_intents: dict[str, PrefixAdapter] = {}
        self.for_slots: dict[str, PrefixAdapter] = {}
        self.mean = NO_MODULES
        """The average of the intent adapters, used under the `class` and `domain` protocols."""
        self._latest: WeakKeyDictionary[PrefixAdapter, tuple[dict[str, int], Tensor]]
        self._latest = WeakKeyDictionary()

    # The interface that `answering/experts.py` calls, in NumPy

    def frozen(self, texts: Sequence[str]) -> np.ndarray:
        return self.features(texts).cpu().numpy()

    def merged(self, texts: Sequence[str]) -> np.ndarray:
        return self.merged_features(texts).cpu().numpy()

    @torch.no_grad()
    def adapted(
        self, task: str, texts: Sequence[str], words: Words
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the texts' intent features and the words' states, under a task's adapters."""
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

    # The same features as tensors

    def features(self, texts: Sequence[str], adapter: PrefixAdapter = NO_MODULES) -> Tensor:
        """Return unit-length features of the texts, from memory if they were the last computed."""
        places, features = self._latest.get(adapter, ({}, None))
        if features is None or not all(text in places for text in texts):
            places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
            features = self._shared(list(places), adapter)
            self._latest[adapter] = places, features
        return features[[places[text] for text in texts]]

    def merged_features(self, texts: Sequence[str]) -> Tensor:
        """Features under the averaged adapter.

        They are not cached, as it changes with each task.
        """
        return (
            self.features(texts)
            if self.mean is NO_MODULES
            else embed_depths(self.encoder, texts, self.mean)
        )

    def word_states(self, words: Words, adapter: PrefixAdapter) -> Tensor:
        """The tagger's input for the first token of each word."""
        states = self.encoder.states(pack(words.tokens, self.encoder.device), adapter, None, True)
        return self.tagger_inputs(
            states, to_device(np.array(words.places, int), self.encoder.device)
        )

    def tagger_inputs(self, states: Sequence[Tensor], places: Tensor | slice) -> Tensor:
        """The tagger's input: the middle and last layers' states of the tokens at `places`."""
        return torch.cat([states[self.middle][places].float(), states[-1][places].float()], 1)

    def _in_one_pass(self, task: str, texts: Sequence[str], words: Words) -> tuple[Tensor, Tensor]:
        """Compute what `adapted` returns in a single forward pass."""
        encoder, rows = self.encoder, self.encoder.tokens(texts)
        batch, count = pack([*rows, *words.tokens], encoder.device), sum(map(len, rows))
        both = SideBySide(self.for_intents[task], self.for_slots[task], count)
        states = encoder.states(batch, both, every_layer=True)
        lengths = to_device(list(map(len, rows)), encoder.device)
        text_states = [layer[:count] for layer in states]
        pooled = encoder.pooled(text_states, lengths, batch.positions[:count], (0, self.middle))
        places = to_device(count + np.array(words.places, int), encoder.device)
        return join_depths(encoder, pooled), self.tagger_inputs(states, places)

    def _shared(self, texts: list[str], adapter: PrefixAdapter) -> Tensor:
        """Compute the features, or load them from the cache that streams share."""
        cache = self.encoder.cache
        if cache.store is None:
            return embed_depths(self.encoder, texts, adapter)
        weights = hashlib.sha256(safetensors.torch.save(adapter.state_dict())).hexdigest()
        key = (texts, self.encoder.max_tokens, weights)
        trained = adapter is not NO_MODULES
        saved = cache.get(
            "depths", key, lambda: {"features": embed_depths(self.encoder, texts, adapter)}, trained
        )
        return saved["features"].to(self.encoder.device)
