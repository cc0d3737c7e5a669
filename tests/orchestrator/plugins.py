"""Methods as a user would write them, whose scores and mishaps a test can arrange.

In the folder `control`, each task begun adds a line to `log`. A file `NAME-TASK.gate` holds the
next worker that gets there: it becomes `NAME-TASK.held`, with the worker's pid, until deleted.
"""

import os
import signal
import time
from pathlib import Path
from typing import ClassVar, Literal

import torch
from pydantic import Field

from trainers.data.demo import demo_tasks
from trainers.errors import InputError
from trainers.methods.base import Footprint, Method, MethodSettings, Prediction
from trainers.methods.encoder.ple import PLE
from trainers.methods.generative.dcl import DCL
from trainers.methods.registry import register
from trainers.models import gpus
from trainers.store.state import State

ANSWERS = {row.text: row.intent for task in demo_tasks() for row in task.dev + task.test}

if os.environ.get("SIMULATED_GPUS"):  # Ray allots them, and these methods then train on the CPU
    gpus.select = lambda: "cpu"


class Controlled(MethodSettings):
    control: str = ""


class Gated:
    def learn(self, lesson):
        control, progress = Path(self.settings.control), lesson.progress
        place = control / f"{self.name}-{lesson.name}"

        def wait_at_gate(*step):
            progress(*step)
            try:
                place.with_suffix(".gate").rename(place.with_suffix(".taken"))
            except FileNotFoundError:
                return
            place.with_suffix(".taken").write_text(str(os.getpid()))
            held = place.with_suffix(".taken").rename(place.with_suffix(".held"))
            while held.exists() and held.read_text() == str(os.getpid()):
                progress("held", 0, 0)
                time.sleep(0.1)

        if self.settings.control:
            with (control / "log").open("a") as log:
                print(self.name, lesson.name, file=log)
            lesson.progress = wait_at_gate
        super().learn(lesson)


class DialSettings(Controlled):
    skill: float = Field(1.0, ge=0, le=1)
    """The share of right answers after the first task."""
    decay: float = 0.125
    """What each further task takes away."""
    luck: float = 0
    """What seeds 0 and 1 add to the skill. The others take it away."""
    size: int = 1
    pause: float = 0
    mishap: Literal["none", "raise", "nan", "memory", "die", "quote", "refuse"] = "none"
    """On the second task."""


class Scripted(Method):
    family, source, stores = "test", "none", "a count"
    Settings = DialSettings
    learned = 0

    def learn(self, lesson):
        print("Methods may print.")
        mishap = self.settings.mishap if self.learned == 1 else "none"
        lesson.log(loss=torch.tensor(float("nan") if mishap == "nan" else 1.0))
        lesson.progress("learning", 1, 1)
        time.sleep(self.settings.pause)
        if mishap == "raise":
            raise RuntimeError("as arranged")
        if mishap == "refuse" and self.context.seed > 0:
            raise InputError("These shots will not do.")
        if mishap == "quote":
            raise KeyError(lesson.train[0].text)
        if mishap == "memory":
            bytearray(2**60)
        if mishap == "die":  # as the kernel does when memory runs out
            os.kill(os.getpid(), signal.SIGKILL)
        self.learned += 1

    def predict(self, texts, task):
        skill = self.settings.skill + self.settings.luck * (1 if self.context.seed < 2 else -1)
        right = len(texts) * (skill - self.settings.decay * (self.learned - 1))
        return [
            Prediction(task, ANSWERS.get(text) if index < right else "wrong", confidence=1.0)
            for index, text in enumerate(texts)
        ]

    def serve(self, texts, task):
        return self.predict(texts, task or "")

    def state(self):
        return State(data={"learned": self.learned})

    def restore(self, state):
        self.learned = state.data["learned"]

    def footprint(self):
        return Footprint(1, self.settings.size)


@register
class Dial(Gated, Scripted):
    name = "dial"


@register
class Knob(Dial):
    name = "knob"
    search_space: ClassVar = {"decay": [0.125, 0]}

    class Settings(DialSettings):
        clicks: int = 1


@register
class Parrot(Dial):
    """Like a generative model that has memorised its rows."""

    name = "parrot"

    def learn(self, lesson):
        lesson.samples += [{"task": lesson.name, "text": lesson.train[0].text, "label": "any"}]
        super().learn(lesson)

    def predict(self, texts, task):
        return [Prediction(task, text, confidence=1.0) for text in texts]


@register
class GatedPLE(Gated, PLE):
    name = "gated-ple"

    class Settings(PLE.Settings, Controlled):
        pass


@register
class GatedDCL(Gated, DCL):
    name = "gated-dcl"

    class Settings(DCL.Settings, Controlled):
        pass
