"""Batched generation with a key/value cache.

The prompt is computed once, and so is any opening that rows share. Finished rows leave.
"""

from collections.abc import Callable, Iterator, Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from trainers.models.attention import PackedAttention, Style, additive, attend
from trainers.models.decoder import Decoder
from trainers.models.packing import Tokens, pack, to_device
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter

BATCH_ROWS = {"cpu": 128, "cuda": 4096}
BATCH_TOKENS = {"cpu": 2560, "cuda": 131072}
"""With padding, which the cache has: a few long rows must not widen it for many short ones."""
CACHE_GROWTH = 8
ALWAYS_SEEN, NEVER_SEEN = 2**40, -1
"""Stand for the positions of the learned prefix, and of padding."""
Chooser = Callable[[Tensor, Sequence[list[int]]], Tensor]
"""From rows' logits and what they have written so far, to their next tokens."""
Stop = Callable[[list[int]], bool]
"""From what a row has written, to whether it is finished."""


def at(*tokens: int) -> Stop:
    return lambda written: written[-1] in tokens


def greedy(logits: Tensor, written: Sequence[list[int]]) -> Tensor:
    return logits.max(1).indices  # on a CPU, several times as fast as argmax


def top_k(k: int) -> Chooser:
    def choose(logits: Tensor, written: Sequence[list[int]]) -> Tensor:
        best, tokens = logits.topk(min(k, logits.shape[1]))
        noise = (
            torch.empty_like(best, dtype=torch.float32).exponential_().log()
        )  # the Gumbel-max trick
        return tokens.gather(1, (best - noise).argmax(1, keepdim=True))[:, 0]

    return choose


def among(answers: Sequence[Tokens]) -> Chooser:
    """Greedy, but only along the given answers, each of which ends in a stop token."""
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
    """What follows `prompt` and each row: at most `limit` tokens, until `stop` says so.

    `shift` has a vector for each row, which acts from the prompt's last token on.
    """
    written: list[list[int]] = [[] for _ in rows]
    table = decoder.table()
    for live in _batches(rows, decoder.device.type):
        shifts = None if shift is None else shift[to_device(live, decoder.device)]
        cache = _Cache(decoder, modules, shifts)
        hidden = cache.start(prompt, [rows[index] for index in live])
        for length in range(1, limit + 1):
            tokens = choose(table.logits(hidden)[:, : table.words], [written[i] for i in live])
            for index, token in zip(live, tokens.tolist(), strict=True):
                written[index].append(token)
            going = np.flatnonzero([not stop(written[index]) for index in live])
            if length == limit or not len(going):
                break
            live = live[going]
            hidden = cache.step(tokens, going)
    return written


def _batches(rows: Sequence[Tokens], device: str) -> Iterator[np.ndarray]:
    """The numbers of rows that are alike in length, and then in how they begin."""
    left = sorted(range(len(rows)), key=lambda index: (-len(rows[index]), *rows[index]))
    while left:
        most = min(BATCH_ROWS[device], BATCH_TOKENS[device] // (len(rows[left[0]]) + 1) or 1)
        count = ceil(len(left) / ceil(len(left) / most))
        yield np.array(left[:count])
        left = left[count:]


class _Cache:
    """Each layer's keys and values as [2, slots, heads, columns, width], aligned at the right.

    A finished row skips the layers at once, but keeps its slot until many have finished, since
    freeing slots means copying the cache. `places` has the position of each slot's columns.
    """

    def __init__(self, decoder: Decoder, modules: PrefixAdapter, shift: Tensor | None) -> None:
        self.decoder, self.modules, self.shift = decoder, modules, shift
        self.layers: list[Tensor] = []

    def start(self, prompt: Tokens, rows: Sequence[Tokens]) -> Tensor:
        """Read the prompt and the rows, and return each row's last hidden state."""
        device, learned = self.decoder.device, self.modules.prefix_length
        inputs = [[prompt[-1], *row] for row in rows]
        batch, shared = pack(inputs, device, [prompt[:-1]], [0] * len(rows)), len(prompt) - 1
        alike = _openings(shared, inputs) if self.shift is None else range(len(batch.ids))
        _, *indices = np.unique(alike, return_index=True, return_inverse=True)
        computed, copies = (to_device(index, device) for index in indices)
        lengths = np.array(list(map(len, inputs)))
        ends, front, back = (
            shared + lengths.cumsum(),
            learned + shared,
            np.arange(-lengths.max(), 0),
        )
        own = learned + np.maximum(ends[:, None] + back, 0)
        sources = np.hstack([np.tile(np.arange(front), (len(rows), 1)), own])
        self.used = sources.shape[1]
        columns = to_device(np.pad(sources, ((0, 0), (0, CACHE_GROWTH))), device)
        before = np.tile(np.r_[[ALWAYS_SEEN] * learned, :shared], (len(rows), 1))
        after = np.where(back < -lengths[:, None], NEVER_SEEN, shared + lengths[:, None] + back)
        places = to_device(np.hstack([before, after]).astype(np.int64), device)
        self.places = pad(places, (0, CACHE_GROWTH))
        self.slots = torch.arange(len(rows), device=device)
        self.positions = to_device(shared + lengths, device)
        attention = PackedAttention(batch, self.modules)

        def remember(layer: int, query: Tensor, key: Tensor, value: Tensor, style: Style) -> Tensor:
            query, key, value = (part.index_select(0, copies) for part in (query, key, value))
            both = torch.stack([key, value])
            if (prefix := self.modules.prefix(layer)) is not None:
                both = torch.cat([prefix.to(both.dtype), both], 1)
            by_row = both.index_select(1, columns.flatten()).unflatten(1, columns.shape)
            self.layers.append(by_row.transpose(2, 3))
            return attention(layer, query, key, value, style).index_select(0, computed)

        ids, positions = batch.ids[computed], batch.positions[computed]
        shift = (
            None if self.shift is None else embedding(batch.segment, pad(self.shift, (0, 0, 2, 0)))
        )
        last = copies[to_device(ends - 1, device)]
        return self.decoder(ids, positions, remember, self.modules, shift, last)

    def step(self, tokens: Tensor, going: np.ndarray) -> Tensor:
        """Feed their latest tokens to the rows that go on, and return their hidden states."""
        rows = to_device(going, self.decoder.device)
        self.slots, positions = self.slots[rows], self.positions[rows]
        self.shift = None if self.shift is None else self.shift[rows]
        if 2 * len(going) <= len(self.places):
            self.layers = [layer[:, self.slots] for layer in self.layers]
            self.places, self.slots = self.places[self.slots], torch.arange(len(rows)).to(rows)
        if self.used == self.places.shape[1]:
            self.layers = [pad(layer, (0, 0, 0, 2 * CACHE_GROWTH)) for layer in self.layers]
            self.places = pad(self.places, (0, 2 * CACHE_GROWTH))
        self.places[self.slots, self.used] = positions
        self.used, self.positions = self.used + 1, positions + 1
        self.masks: dict[int | None, Tensor] = {}
        return self.decoder(tokens[rows], positions, self._attend, self.modules, self.shift)

    def _attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, style: Style
    ) -> Tensor:
        keys, values = self.layers[layer][:, :, :, : self.used]
        keys[self.slots, :, -1], values[self.slots, :, -1] = key, value
        if style.window not in self.masks:
            places = self.places[:, None, None, : self.used]
            first = (places[..., -1:] - style.window + 1).clamp(min=0) if style.window else 0
            self.masks[style.window] = additive(places >= first, value.dtype)
        queries = query.new_zeros(len(keys), *query.shape[1:]).index_copy_(0, self.slots, query)
        mask = self.masks[style.window]
        return attend(queries[:, :, None], keys, values, mask, style.scale)[self.slots, :, 0]


def _openings(first: int, rows: Sequence[Tokens]) -> list[int]:
    """A number for each of `first` tokens, and then for each token of the rows.

    Tokens get the same number if their rows agree up to them: their states are then equal.
    """
    numbers = list(range(first))
    known: dict[tuple[int, int], int] = {}
    for row in rows:
        before = -1
        for token in row:
            before = known.setdefault((before, token), first + len(known))
            numbers.append(before)
    return numbers
