"""Sequential fine-tuning, the lower bound of the generative methods."""

from trainers.methods.generative.base import GenerativeMethod
from trainers.methods.registry import register


@register
class Finetune(GenerativeMethod):
    """Train on each task in turn, with no protection against forgetting."""

    name = "finetune"
    source = "Zeng et al., DCL, section 4.2"
    stores = "the model"
