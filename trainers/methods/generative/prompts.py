"""Turning utterances and labels into a language model's tokens, with DCL's prompts (Appendix A)."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from trainers.data.near_duplicates import UNSPACED_SCRIPTS
from trainers.data.task import Example, Target
from trainers.errors import InputError
from trainers.methods.generative.answers import Answers
from trainers.models.continuations import Continuation
from trainers.models.tokens import tokenise
from trainers.store.cache import Cache

PROMPTS: dict[Target, tuple[str, str]] = {
    "intent": ('For an utterance from the {task} task, "', '" has the following intent'),
    "slots": (
        'In the {task} task, if there are any slots and values, what are they in this sentence: "',
        '"? Answer:',
    ),
}


class Row(NamedTuple):
    """A tokenised training row. Its sequence is `prefix + utterance + postfix + answer`."""

    task: str
    example: Example
    prefix: tuple[int, ...]
    utterance: list[int]
    postfix: list[int]
    answer: list[int]
    """The label's tokens, followed by the end-of-text token."""
    teacher: Tensor | None = None
    """If the row is distilled, the teacher's hidden states for `dcl_loss.lm_targets`."""
    teacher_reconstruction: Tensor | None = None
    """If the row is distilled, the teacher's states for `dcl_loss.reconstruction_targets`."""


class Prompt:
    """Converts one task's examples to tokens, and generated tokens back to text.

    The parts of a row are tokenised separately, so the prompt has the same tokens in every row. An
    utterance starts with a space, so that its first word gets the same token as it does in a slot's
    value.
    """

    def __init__(
        self,
        task: str,
        template: tuple[str, str],
        answers: Answers,
        tokenizer: Any,
        cache: Cache,
        max_utterance: int,
        max_positions: int,
    ) -> None:
        self.task, self.answers, self.tokenizer, self.cache = task, answers, tokenizer, cache
        self.prefix = tuple(tokenizer(template[0].format(task=task))["input_ids"])
        self.postfix: list[int] = tokenizer(template[1], add_special_tokens=False)["input_ids"]
        self.end: int = tokenizer.eos_token_id
        self.max_utterance = min(max_utterance, max_positions // 2)
        self.room = max_positions - len(self.prefix) - self.max_utterance - len(self.postfix)
        """The most tokens that an answer can have and still fit after the longest utterance."""

    def utterances(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenise the texts, truncating long ones so that the question and label always fit."""
        return [tokens[: self.max_utterance] for tokens in self._tokens(texts)]

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        return [len(tokens) > self.max_utterance for tokens in self._tokens(texts)]

    def answer_tokens(self, answers: Sequence[str]) -> list[list[int]]:
        return [[*tokens, self.end] for tokens in self._tokens(answers)]

    def fits(self, example: Example) -> bool:
        """Whether the example's answer fits in the model's context."""
        return len(self.answer_tokens([self.answers.write(example)])[0]) <= self.room

    def utterance_targets(self, texts: Sequence[str]) -> list[Continuation]:
        """Like `dcl_loss.reconstruction_targets`, for texts that have no label."""
        return [Continuation(self.prefix, u + self.postfix[:1]) for u in self.utterances(texts)]

    def rows(self, examples: Sequence[Example]) -> list[Row]:
        utterances = self.utterances([example.text for example in examples])
        answers = self.answer_tokens([self.answers.write(example) for example in examples])
        for example, answer in zip(examples, answers, strict=True):
            if len(answer) > self.room:
                raise InputError(
                    f"In {self.task}, the label of {example.text[:60]!r} takes {len(answer)} "
                    f"tokens, and the backbone has room for {max(self.room, 0)}."
                )
        return [
            Row(self.task, example, self.prefix, utterance, self.postfix, answer)
            for example, utterance, answer in zip(examples, utterances, answers, strict=True)
        ]

    def closes(self, tokens: Sequence[int]) -> bool:
        """Whether the tokens end with the quotation mark that closes the utterance.

        A mark that opens or closes a quotation inside the utterance does not count.
        """
        if tokens[-1] != self.postfix[0]:
            return False
        before = self.tokenizer.decode(tokens[:-1])
        return not before.endswith(" ") and before.count('"') % 2 == 0

    def text(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        ).strip()

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        spaced = [" " + " ".join(text.split()) for text in texts]
        return tokenise(self.tokenizer, spaced, self.cache, add_special_tokens=False)


def words(text: str) -> int:
    """Count the words. In scripts that are written without spaces, each character is one."""
    return len(text.split()) + len(re.findall(f"[{UNSPACED_SCRIPTS}]", text))
