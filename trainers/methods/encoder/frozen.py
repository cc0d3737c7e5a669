"""The frozen encoder, a baseline that needs no training."""

from collections.abc import Sequence

from torch import Tensor

from trainers.methods.encoder.prototypes import PrototypeMethod
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register


@register
class Frozen(PrototypeMethod):
    """No training: the nearest class mean of the backbone's own features."""

    name = "frozen"
    source = "Mensink et al. 2013"
    stores = "a mean for each intent"
    isolated = True
    ignores_order = True

    def fit(self, lesson: Lesson) -> None:
        self.set_prototypes(lesson.name, lesson.train)

    def encode(self, texts: Sequence[str], task: str) -> Tensor:
        return self.encoder.frozen_features(texts)
