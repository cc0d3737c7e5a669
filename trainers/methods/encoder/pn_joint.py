"""PN-Joint, the prototypical network's upper bound (PLE, section 4.3)."""

from trainers.lesson import Lesson
from trainers.methods.encoder.l_pn import LifelongPN
from trainers.methods.encoder.prototypes import Episodes
from trainers.methods.registry import register


@register
class JointPN(LifelongPN):
    """L-PN that trains on every task seen so far whenever a new one arrives."""

    name = "pn-joint"
    source = "Li et al. 2022 (PLE)"
    stores = "one tuned backbone; every shot, trained on again with each task"

    def train(self, lesson: Lesson) -> None:
        """An episode stays within one task: two tasks may hold the same intent by two names."""
        rng = self.rng(lesson.name, "joint")
        old = sorted(self.support.keys() - {lesson.name})
        episodes = [Episodes(self.support[task], self.encoder, rng) for task in old]
        self.train_in_turn([*episodes, self.new_episodes(lesson)], lesson)
