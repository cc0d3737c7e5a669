"""Batched text generation with a key/value cache.

The prompt is computed once, and so are any first tokens that several rows have in common. Rows are
dropped from the batch as they finish.
"""

from collections.abc import Callable, Iterator, Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from trainers.models.attention import AttentionOptions, PackedAttention, additive_mask, attend
from trainers.models.decoder import Decoder
from trainers.models.packing import Tokens, pack, to_device
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter

BATCH_ROWS = {"cpu": 128, "cuda": 4096}
BATCH_TOKENS = {"cpu": 2560, "cuda": 131072}
"""The most tokens in a batch, counting the cache's padding, so that a few long rows do not widen
the cache for many short ones."""
CACHE_GROWTH = 8
"""The number of free columns that the cache starts with. It grows by twice as many."""
ALWAYS_SEEN, NEVER_SEEN = 2**40, -1
"""The positions that are given to the learned prefix and to padding, for the attention mask."""
Chooser = Callable[[Tensor, Sequence[list[int]]], Tensor]
"""Picks each row's next token, given the rows' logits and the tokens generated so far."""
Stop = Callable[[list[int]], bool]
"""Tells whether a row is finished, given the tokens generated so far."""


def stop_at(*tokens: int) -> Stop:
    """A stopping rule that ends a row at any of the tokens."""
    return lambda written: written[-1] in tokens


def greedy(logits: Tensor, written: Sequence[list[int]]) -> Tensor:
    return logits.max(1).indices  # on a CPU, several times as fast as argmax


def top_k(k: int) -> Chooser:
    """A chooser that samples from the `k` likeliest tokens."""

    def choose(logits: Tensor, written: Sequence[list[int]]) -> Tensor:
        best, tokens = logits.topk(min(k, logits.shape[1]))
        # The Gumbel-max trick: the argmax of logits plus Gumbel noise is a sample from the softmax.
        noise = torch.empty_like(best, dtype=torch.float32).exponential_().log()
        return tokens.gather(1, (best - noise).argmax(1, keepdim=True))[:, 0]

    return choose


def constrained_to(answers: Sequence[Tokens]) -> Chooser:
    """A greedy chooser that is constrained to the given answers. Each must end in a stop token."""
    following: dict[tuple[int, ...], list[int]] = {}
    for answer in answers:
        for length, token in enumerate(answer):
            following.setdefault(tuple(answer[:length]), []).append(token)

    def choose(logits: Tensor, written: Sequence[list[int]]) -> Tensor:
        allowed = np.zeros(logits.shape, bool)
        for row, tokens in enumerate(written):
            allowed[row, following.get(tuple(tokens), [])] = True
        return logits.where(to_device(allowed, logits.device), -torch.inf).max(1).indices

    return choose


@torch.no_grad()
def generate(
    decoder: Decoder,
    prompt: Tokens,
    rows: Sequence[Tokens],
    limit: int,
    stop: Stop,
    choose: Chooser = greedy,
    modules: PrefixAdapter = NO_MODULES,
    shift: Tensor | None = None,
) -> list[list[int]]:
    """Continue `prompt` plus each row, until `stop` is true or `limit` tokens are generated.

    `shift` has a vector for each row, which is applied from the prompt's last token on. See
    `Decoder.forward`.
    """
    written: list[list[int]] = [[] for _ in rows]
    table = decoder.table()
    for active in _batches(rows, decoder.device.type):
        shifts = None if shift is None else shift[to_device(active, decoder.device)]
        cache = _Cache(decoder, modules, shifts)
        hidden = cache.start(prompt, [rows[index] for index in active])
        for length in range(1, limit + 1):
            logits = table.logits(hidden)[:, : table.vocabulary_size]
            tokens = choose(logits, [written[i] for i in active])
            for index, token in zip(active, tokens.tolist(), strict=True):
                written[index].append(token)
            unfinished = np.flatnonzero([not stop(written[index]) for index in active])
            if length == limit or not len(unfinished):
                break
            active = active[unfinished]
            hidden = cache.step(tokens, unfinished)
    return written


def _batches(rows: Sequence[Tokens], device: str) -> Iterator[np.ndarray]:
    """Yield batches of row indices, sorted by length and then by their tokens."""
    left = sorted(range(len(rows)), key=lambda index: (-len(rows[index]), *rows[index]))
    while left:
        max_rows = min(BATCH_ROWS[device], BATCH_TOKENS[device] // (len(rows[left[0]]) + 1) or 1)
        count = ceil(len(left) / ceil(len(left) / max_rows))
        yield np.array(left[:count])
        left = left[count:]


class _Cache:
    """The key/value cache of one batch, with the decoder passes that fill it.

    Each layer's keys and values are [2, slots, heads, columns, width], padded on the left. A slot
    holds one row, and `column_positions` holds the token position of each of its columns. A
    finished row is no longer computed, but it keeps its slot until half have finished, since
    freeing slots means copying the cache.
    """

    def __init__(self, decoder: Decoder, modules: PrefixAdapter, shift: Tensor | None) -> None:
        self.decoder, self.modules, self.shift = decoder, modules, shift
        self.layers: list[Tensor] = []

    def start(self, prompt: Tokens, rows: Sequence[Tokens]) -> Tensor:
        """Fill the cache from the prompt and rows, and return each row's last hidden state."""
        device, prefix_length = self.decoder.device, self.modules.prefix_length
        inputs = [[prompt[-1], *row] for row in rows]
        batch, prompt_length = pack(inputs, device, [prompt[:-1]], [0] * len(rows)), len(prompt) - 1
        # Only the `computed` tokens go through the layers. `copies` maps each token to one of them.
        state_ids = (
            _common_prefix_ids(prompt_length, inputs)
            if self.shift is None
            else range(len(batch.ids))
        )
        _, *indices = np.unique(state_ids, return_index=True, return_inverse=True)
        computed, copies = (to_device(index, device) for index in indices)
        lengths = np.array(list(map(len, inputs)))
        # A slot's columns hold the learned prefix, the prompt, and then the left-padded row.
        # `sources` is the token that each column is filled from.
        ends, common_columns = prompt_length + lengths.cumsum(), prefix_length + prompt_length
        from_end = np.arange(-lengths.max(), 0)
        row_sources = prefix_length + np.maximum(ends[:, None] + from_end, 0)
        sources = np.hstack([np.tile(np.arange(common_columns), (len(rows), 1)), row_sources])
        self.used = sources.shape[1]
        columns = to_device(np.pad(sources, ((0, 0), (0, CACHE_GROWTH))), device)
        before = np.tile(np.r_[[ALWAYS_SEEN] * prefix_length, :prompt_length], (len(rows), 1))
        after = np.where(
            from_end < -lengths[:, None], NEVER_SEEN, prompt_length + lengths[:, None] + from_end
        )
        filled = to_device(np.hstack([before, after]).astype(np.int64), device)
        self.column_positions = pad(filled, (0, CACHE_GROWTH))
        self.slots = torch.arange(len(rows), device=device)
        self.positions = to_device(prompt_length + lengths, device)
        attention = PackedAttention(batch, self.modules)

        def store_and_attend(
            layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions
        ) -> Tensor:
            query, key, value = (part.index_select(0, copies) for part in (query, key, value))
            both = torch.stack([key, value])
            if (prefix := self.modules.prefix(layer)) is not None:
                both = torch.cat([prefix.to(both.dtype), both], 1)
            by_row = both.index_select(1, columns.flatten()).unflatten(1, columns.shape)
            self.layers.append(by_row.transpose(2, 3))
            return attention(layer, query, key, value, options).index_select(0, computed)

        ids, positions = batch.ids[computed], batch.positions[computed]
        shift = None
        if self.shift is not None:  # segment 0 is padding and 1 is the prompt: neither is shifted
            shift = embedding(batch.segment, pad(self.shift, (0, 0, 2, 0)))
        last = copies[to_device(ends - 1, device)]
        return self.decoder(ids, positions, store_and_attend, self.modules, shift, last)

    def step(self, tokens: Tensor, unfinished: np.ndarray) -> Tensor:
        """Feed their latest tokens to the unfinished rows, and return their hidden states."""
        rows = to_device(unfinished, self.decoder.device)
        self.slots, positions = self.slots[rows], self.positions[rows]
        self.shift = None if self.shift is None else self.shift[rows]
        if 2 * len(unfinished) <= len(self.column_positions):  # free the finished rows' slots
            self.layers = [layer[:, self.slots] for layer in self.layers]
            self.column_positions = self.column_positions[self.slots]
            self.slots = torch.arange(len(rows)).to(rows)
        if self.used == self.column_positions.shape[1]:  # add columns
            self.layers = [pad(layer, (0, 0, 0, 2 * CACHE_GROWTH)) for layer in self.layers]
            self.column_positions = pad(self.column_positions, (0, 2 * CACHE_GROWTH))
        self.column_positions[self.slots, self.used] = positions
        self.used, self.positions = self.used + 1, positions + 1
        self.masks: dict[int | None, Tensor] = {}
        return self.decoder(tokens[rows], positions, self._attend, self.modules, self.shift)

    def _attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions
    ) -> Tensor:
        """Store a layer's new keys and values, and attend to the cache."""
        keys, values = self.layers[layer][:, :, :, : self.used]
        keys[self.slots, :, -1], values[self.slots, :, -1] = key, value
        if options.window not in self.masks:
            column_positions = self.column_positions[:, None, None, : self.used]
            first = (
                (column_positions[..., -1:] - options.window + 1).clamp(min=0)
                if options.window
                else 0
            )
            self.masks[options.window] = additive_mask(column_positions >= first, value.dtype)
        queries = query.new_zeros(len(keys), *query.shape[1:]).index_copy_(0, self.slots, query)
        mask = self.masks[options.window]
        return attend(queries[:, :, None], keys, values, mask, options.scale)[self.slots, :, 0]


def _common_prefix_ids(first: int, rows: Sequence[Tokens]) -> list[int]:
    """Number the prompt's `first` tokens, and then each token of the rows.

    Two tokens get the same number if their rows are identical up to and including them. Their
    hidden states are then equal, and only one has to be computed.
    """
    numbers = list(range(first))
    known: dict[tuple[int, int], int] = {}
    for row in rows:
        before = -1
        for token in row:
            before = known.setdefault((before, token), first + len(known))
            numbers.append(before)
    return numbers
