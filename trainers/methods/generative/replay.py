"""Generative replay: the model generates utterances for old tasks, and labels them itself."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pydantic import Field
from torch import Tensor

from trainers.methods.generative.base import GenerativeMethod
from trainers.methods.generative.prompts import Prompt, Row, words
from trainers.methods.generative.settings import TuningSettings
from trainers.methods.lesson import Lesson
from trainers.models.generation import generate, top_k

SAMPLING_ROUNDS = 4
MAX_ATTEMPTS = 4
"""The most utterances that are generated for each sample that is wanted."""
MIN_WORDS = 3
SHOWN_SAMPLES = 10


class ReplaySettings(TuningSettings):
    replay_ratio: float = Field(0.2, ge=0, le=10)
    """Pseudo samples for each row of the new task, shared equally among the old tasks."""
    top_k: int = Field(50, ge=1)
    """Pseudo utterances are sampled from this many of the likeliest tokens."""


class Pseudo(NamedTuple):
    """A generated and labelled row of an old task."""

    row: Row
    shift: Tensor | None
    """The decoder shift, computed from z, with which the utterance was generated, if any."""


ShiftSampler = Callable[[str, int], Tensor | None]
"""Given a task and a count, returns that many shifts. See `Decoder.forward`."""


class ReplayMethod(GenerativeMethod):
    """A method that trains on each task together with pseudo samples of the old ones."""

    def pseudo_utterances(self, count: int) -> dict[str, list[str]]:
        found = {t: _sample_task(self, t, count, no_shifts)[0] for t in sorted(self.learned)}
        return {t: [row.example.text for row, _ in some[:count]] for t, some in found.items()}


def no_shifts(task: str, count: int) -> None:
    return None


def pseudo_samples(
    method: GenerativeMethod, lesson: Lesson, sample_shifts: ShiftSampler = no_shifts
) -> list[Pseudo]:
    """Generate the pseudo samples for one lesson, and note in it how many were rejected."""
    tasks = sorted(method.learned)
    wanted = math.ceil(method.settings.replay_ratio * len(lesson.train) / max(len(tasks), 1))
    kept: list[Pseudo] = []
    made = rejected = 0
    for index, task in enumerate(tasks if wanted else []):
        lesson.progress("sampling", index, len(tasks))
        found, attempts = _sample_task(method, task, wanted, sample_shifts)
        kept += found[:wanted]
        made, rejected = made + attempts, rejected + attempts - len(found)
        note_samples(lesson, method.prompt(task), [row for row, _ in found[:wanted]])
    if made:
        lesson.notes |= {"pseudo_samples": len(kept), "pseudo_rejected": 100 * rejected / made}
    return kept


def note_samples(lesson: Lesson, prompt: Prompt, rows: Sequence[Row]) -> None:
    """Record a task's pseudo utterances for the diversity metric, and a few rows for display."""
    lesson.pseudo_texts[prompt.task] = [row.example.text for row in rows]
    lesson.samples += [
        {"task": prompt.task, "text": row.example.text, "label": prompt.answers.write(row.example)}
        for row in rows[:SHOWN_SAMPLES]
    ]


def _sample_task(
    method: GenerativeMethod, task: str, wanted: int, sample_shifts: ShiftSampler
) -> tuple[list[Pseudo], int]:
    """Generate about `wanted` samples for a task. Return the usable ones and the attempt count.

    A usable utterance is finished, is not a repeat, and gets a valid answer with known labels. It
    has at least `MIN_WORDS` words, unless the task's real utterances are shorter.
    """
    prompt, answers = method.prompt(task), method.answers[task]
    limit, min_words = method.longest[task][0] + 1, min(MIN_WORDS, method.usual_words[task])
    choose, modules = top_k(method.settings.top_k), method.modules(task)

    def stop(tokens: list[int]) -> bool:
        return tokens[-1] == prompt.end or prompt.closes(tokens)

    found: list[Pseudo] = []
    seen: set[str] = set()
    attempts = 0
    for _ in range(SAMPLING_ROUNDS):
        expected_yield = (len(found) + 1) / (attempts + 1)
        count = math.ceil((wanted - len(found)) / expected_yield)
        if (count := min(count, MAX_ATTEMPTS * wanted - attempts)) <= 0:
            break
        attempts += count
        shifts = sample_shifts(task, count)
        written = generate(
            method.decoder, prompt.prefix, [()] * count, limit, stop, choose, modules, shifts
        )
        candidates = {}
        for index, tokens in enumerate(written):
            text = prompt.text(tokens[:-1])
            if prompt.closes(tokens) and words(text) >= min_words and text not in seen:
                seen.add(text)
                candidates[text] = None if shifts is None else shifts[index]
        labelled = [
            answers.accept(prompt.text(tokens), text)
            for text, tokens in zip(candidates, method.answer(list(candidates), task), strict=True)
            if tokens[-1] == prompt.end
        ]
        fitting = [row for row in labelled if row and prompt.fits(row)]
        found += [Pseudo(row, candidates[row.example.text]) for row in prompt.rows(fitting)]
    return found, attempts
