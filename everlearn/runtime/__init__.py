"""Inference with packed models, and the HTTP server. Nothing here loads torch.

from everlearn.runtime import load

load("assistant-packed").predict("I lost my card").intent
"""

from everlearn.runtime.model import PackedModel

load = PackedModel.load
__all__ = ["PackedModel", "load"]
