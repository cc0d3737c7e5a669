"""LAMOL, language modelling for lifelong language learning (Sun et al. 2019).

A row consists of a generation token, the utterance, the task's question and the answer. Given only
the generation token, the model generates whole rows of old tasks for replay.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from trainers.methods.generative.dcl_loss import lm_targets
from trainers.methods.generative.prompts import Prompt, Row
from trainers.methods.generative.replay import ReplayMethod, ReplaySettings, note_samples
from trainers.methods.lesson import Lesson
from trainers.methods.registry import register
from trainers.models.continuations import Batch, Continuation, collate, negative_log_likelihood
from trainers.models.generation import generate, stop_at, top_k

QUESTIONS = {"intent": "what is the intent?", "slots": "what are the slots and values?"}


class LamolSettings(ReplaySettings):
    replay_ratio: float = Field(0.2, ge=0, le=10)
    """Pseudo samples drawn for each row of the new task: gamma. Malformed ones are dropped."""
    top_k: int = Field(20, ge=1)
    """Pseudo samples are drawn from this many of the likeliest tokens."""
    average_over: Literal["tokens", "rows"] = "rows"
    """Average each of the two losses over its own tokens, as LAMOL does, or over the rows."""


@register
class LamolT(ReplayMethod):
    """Replay rows that the model writes after each old task's own token, equally many for each."""

    name = "lamol-t"
    source = "Sun et al. 2019"
    stores = "the model; no rows"
    Settings: ClassVar[type[LamolSettings]] = LamolSettings
    token = "[{task}]"

    def prompt_template(self, task: str) -> tuple[str, str]:
        return f'{self.token} "', f'" In the {task} task, {QUESTIONS[self.context.target]} Answer:'

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        self.train(lesson, rows + self.replay(lesson))

    def collate(self, rows: Sequence[Row], progress: float) -> Batch:
        return collate(self.averaged_targets(rows), self.decoder, self.static)

    def averaged_targets(self, rows: Sequence[Row]) -> list[Continuation]:
        """Return the rows' targets, weighted so that their summed loss is a mean.

        When averaging over tokens, `sequence_weight` is LAMOL's lambda. It is then the total weight
        of all tokens, whatever the rows' lengths.
        """
        settings, whole, answers = self.settings, len(rows), len(rows)
        if settings.average_over == "tokens":
            answers = sum(len(row.answer) for row in rows)
            whole = answers + sum(len(r.prefix[1:]) + len(r.utterance + r.postfix) for r in rows)
        return [
            lm_targets(row, settings.sequence_weight / whole, settings.answer_weight / answers)
            for row in rows
        ]

    def replay(self, lesson: Lesson) -> list[Row]:
        """Generate pseudo rows, with the same number of attempts for each generation token."""
        by_token = defaultdict(list)
        for prompt in map(self.prompt, sorted(self.learned)):
            by_token[prompt.prefix].append(prompt)
        count = math.ceil(self.settings.replay_ratio * len(lesson.train) / max(len(by_token), 1))
        if not by_token or not count:
            return []
        kept = []
        for index, prompts in enumerate(by_token.values()):
            lesson.progress("sampling", index, len(by_token))
            written = self._write(prompts, count)
            for prompt in prompts:
                rows = self._read(prompt, written)
                kept += rows
                note_samples(lesson, prompt, rows)
        rejected = 100 - 100 * len(kept) / (count * len(by_token))
        lesson.notes |= {"pseudo_samples": len(kept), "pseudo_rejected": rejected}
        return kept

    def _write(self, prompts: list[Prompt], count: int) -> list[str]:
        """Sample `count` texts after the prompts' common generation token. Drop unfinished ones."""
        limit = max(sum(self.longest[prompt.task]) + len(prompt.postfix) for prompt in prompts)
        first, choose = prompts[0], top_k(self.settings.top_k)
        written = generate(
            self.decoder,
            first.prefix,
            [[]] * count,
            limit,
            stop_at(first.end),
            choose,
            self.shared_modules,
        )
        return [first.text(tokens) for tokens in written if tokens[-1] == first.end]

    def _read(self, prompt: Prompt, written: list[str]) -> list[Row]:
        """Parse the texts that contain this task's question once and a valid answer to it."""
        question, answers = self.prompt_template(prompt.task)[1], prompt.answers
        parts = [text.split(question) for text in written if text.count(question) == 1]
        examples = [answers.accept(answer, text.strip()) for text, answer in parts if text.strip()]
        return prompt.rows([example for example in examples if example and prompt.fits(example)])


@register
class LamolG(LamolT):
    """Replay rows that the model writes after one token, of whichever old task it chooses."""

    name = "lamol-g"
    token = "[GEN]"

    def inverse_perplexity(self, texts: Sequence[str], task: str) -> list[float]:
        """Score the question after each text too, since all tasks have the same prefix."""
        prompt = self.prompt(task)
        utterances = prompt.utterances(texts)
        rows = [Continuation(prompt.prefix, tokens + prompt.postfix) for tokens in utterances]
        totals = negative_log_likelihood(self.decoder, rows, self.shared_modules).tolist()
        return [math.exp(-x / (len(u) + 1)) for x, u in zip(totals, utterances, strict=True)]
