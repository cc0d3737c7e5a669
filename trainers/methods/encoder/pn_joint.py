"""PN-Joint, the prototypical network's upper bound (PLE, section 4.3)."""

from itertools import cycle, islice

from pydantic import Field

from trainers.methods.encoder.l_pn import LifelongPN
from trainers.methods.encoder.prototypes import Episodes, EpisodeSettings
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register


class JointSettings(EpisodeSettings):
    old_episodes: int | None = Field(None, ge=1)
    """The most steps spent on all old tasks together when a task arrives. If unset, each old task
    gets `episodes` steps."""


@register
class JointPN(LifelongPN):
    """L-PN that trains on every task seen so far whenever a new one arrives."""

    name = "pn-joint"
    source = "Li et al. 2022 (PLE)"
    stores = "one tuned backbone; every shot, trained on again with each task"
    Settings = JointSettings
    settings: JointSettings

    def train(self, lesson: Lesson) -> None:
        """Interleave episodes of the old tasks evenly with those of the new one.

        An episode never mixes tasks, since two tasks may have the same intent under different
        names.
        """
        rng = self.rng(lesson.name, "joint")
        old = sorted(self.support.keys() - {lesson.name})
        episodes = [Episodes(self.support[task], self.encoder, rng) for task in old]
        new, new_steps = self.new_episodes(lesson), self.settings.episodes
        old_steps = min(new_steps * len(old), self.settings.old_episodes or new_steps * len(old))
        replays, sources = cycle(episodes), []
        for step in range(new_steps):
            due = old_steps * (step + 1) // new_steps - old_steps * step // new_steps
            sources += [*islice(replays, due), new]
        self.train_on(sources, lesson)
