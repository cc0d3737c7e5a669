"""S-PN, the single prototypical network (PLE, section 4.3)."""

from trainers.methods.encoder.l_pn import LifelongPN
from trainers.methods.encoder.prototypes import EpisodeSettings
from trainers.methods.encoder.separate import SeparateModels
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register


class OneTaskPN(LifelongPN):
    """An L-PN for a single task. Its prototypes never change, so it keeps no shots."""

    def fit(self, lesson: Lesson) -> None:
        self.train(lesson)
        self.set_prototypes(lesson.name, lesson.train)


@register
class SinglePN(SeparateModels):
    """A new copy of the backbone for each task, fine-tuned in episodes."""

    name = "s-pn"
    source = "Snell et al. 2017"
    stores = "a tuned backbone for each task; a mean for each intent"
    Settings = EpisodeSettings
    learner = OneTaskPN
