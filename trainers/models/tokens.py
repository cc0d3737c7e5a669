"""Tokenising texts, with a cache for large lists."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import torch

from trainers.store.cache import Cache

WORTH_CACHING = 256
"""With fewer texts than this, tokenising is faster than reading the cache."""


def tokenise(tokenizer: Any, texts: Sequence[str], cache: Cache, **options: Any) -> list[list[int]]:
    """Return each text's token ids. `options` are passed to the tokenizer."""

    def encode() -> list[list[int]]:
        only_ids = {"return_attention_mask": False, "return_token_type_ids": False}
        return tokenizer(list(texts), **only_ids, **options)["input_ids"] if texts else []

    def flat() -> dict[str, torch.Tensor]:
        rows = encode()
        return {
            "ids": torch.tensor(list(chain.from_iterable(rows)), dtype=torch.int32),
            "bounds": torch.tensor([0, *accumulate(map(len, rows))]),
        }

    if cache.store is None or len(texts) < WORTH_CACHING:
        return encode()
    saved = cache.get("tokens", (list(texts), options), flat)
    ids = saved["ids"].tolist()
    return [ids[start:end] for start, end in pairwise(saved["bounds"].tolist())]
