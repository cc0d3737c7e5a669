"""Features that join three depths of an encoder: its embeddings, its middle layer and its output.

A sentence encoder's last layer keeps the topic but loses the exact wording, which is often all that
separates two intents (`set_alarm`, `cancel_alarm`). The lower layers still have it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from trainers.models.encoder import Encoder
from trainers.models.prefix_adapter import PrefixAdapter

DEPTH_WEIGHTS = (0.3, 1.0, 1.0)
"""The weights of the embeddings, the middle layer and the output in the cosine of two features."""


def middle_layer(encoder: Encoder) -> int:
    return (encoder.depth + 1) // 2


def join_depths(encoder: Encoder, pooled: Tensor) -> Tensor:
    """Normalise the pooled states of the three depths, and join them by `DEPTH_WEIGHTS`."""
    widths = [encoder.hidden_width, encoder.hidden_width, encoder.width]
    parts = zip(pooled.split(widths, 1), DEPTH_WEIGHTS, strict=True)
    return normalize(torch.cat([normalize(part) * weight**0.5 for part, weight in parts], 1))


def embed_depths(encoder: Encoder, texts: Sequence[str], modules: PrefixAdapter) -> Tensor:
    """The joined features of texts, at unit length."""
    return join_depths(encoder, encoder.embed(texts, modules, layers=(0, middle_layer(encoder))))
