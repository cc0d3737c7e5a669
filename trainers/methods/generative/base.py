"""What the generative methods share: a language model that is trained to write each label."""

from collections.abc import Iterable, Sequence
from functools import partial
from statistics import median_low
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from trainers.answering.answers import Ranked, best_columns
from trainers.data.task import Example, by_intent
from trainers.errors import InputError
from trainers.methods.base import Context, Footprint, Method, MethodSettings, Prediction, Predictor
from trainers.methods.generative.answers import Answers
from trainers.methods.generative.prompts import PROMPTS, Prompt, Row, words
from trainers.methods.lesson import Lesson
from trainers.methods.registry import plugin_digest
from trainers.models.backbone import Backbone
from trainers.models.continuations import Continuation, batch_loss, collate, negative_log_likelihood
from trainers.models.cuda_graphs import SAMPLED_STEPS, Losses, StaticSteps
from trainers.models.decoder import Decoder, check_decoder
from trainers.models.generation import Chooser, among, at, generate, greedy
from trainers.models.lora import add_lora
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter
from trainers.store.state import State
from trainers.training import flat, optimise, shuffled_batches, size, trainable


class GenerativeSettings(MethodSettings):
    learning_rate: float = Field(5e-5, gt=0, le=1)
    """The peak rate of AdamW."""
    epochs: int = Field(5, ge=1)
    """Passes over each task's rows."""
    min_steps: int = Field(1, ge=1)
    """A small task gets more epochs, until it has had this many steps."""
    batch_size: int = Field(32, ge=1)
    """Rows in a step."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout on embeddings and residual branches while training."""
    sequence_weight: float = Field(1.0, ge=0)
    """Of the loss on the whole sequence, in eq. 1."""
    answer_weight: float = Field(1.0, gt=0)
    """Of the loss on the answer, in eq. 1."""
    max_tokens: int = Field(256, ge=4)
    """Tokens of an utterance that are read. Prompt and label are never cut."""
    curve_points: int = Field(1, ge=1)
    """Dev evaluations in each task, for the learning curve and LCA."""
    cuda_graphs: bool | Literal["auto"] = "auto"
    """Pad the training steps to a few shapes, and on a GPU replay each as a captured graph.
    `auto` does so on a GPU, unless the method is a plug-in."""


class TuningSettings(GenerativeSettings):
    """For methods that let the user choose which weights are trained."""

    tuning: Literal["full", "lora", "prefix_adapter"] = "full"
    """Train the model's own weights, LoRA matrices, or PLE's prefix and adapters."""
    train_embeddings: bool = True
    """With full tuning: train the token embeddings and output layer too."""
    lora_rank: int = Field(8, ge=1, le=1024)
    """With LoRA: the rank."""
    prefix_length: int = Field(10, ge=0, le=512)
    """With prefix_adapter: prefix keys and values in each layer."""
    adapter_rank: int = Field(64, ge=0, le=2048)
    """With prefix_adapter: the adapters' inner width."""

    @model_validator(mode="after")
    def _something_to_train(self) -> Self:
        if self.tuning == "prefix_adapter" and not (self.prefix_length or self.adapter_rank):
            raise ValueError("prefix_length and adapter_rank cannot both be 0.")
        return self

    def unused(self) -> dict[str, str]:
        modes = {"train_embeddings": "full", "lora_rank": "lora"}
        modes |= dict.fromkeys(("prefix_length", "adapter_rank"), "prefix_adapter")
        return {name: f"tuning={mode}" for name, mode in modes.items() if mode != self.tuning}


class GenerativeMethod(Method):
    """As it stands, plain fine-tuning. A subclass changes `fit`, `modules` or the loss.

    To change the loss, override `loss`; or `collate` and `losses`, which a GPU can capture.
    """

    name = "generative"
    family = "generative"
    targets = ("intent", "slots")
    Settings: ClassVar[type[GenerativeSettings]] = TuningSettings

    def __init__(self, settings: GenerativeSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.curve_points = settings.curve_points
        safe = context.device.type == "cuda" and not plugin_digest(type(self))
        self.static = safe if settings.cuda_graphs == "auto" else settings.cuda_graphs
        """Whether steps have fixed shapes. A graph would not see a plug-in's Python change."""
        self.tokenizer = context.backbone.load_tokenizer()
        self.decoder = Decoder(
            context.backbone, context.device, settings.dropout, dtype=context.dtype
        )
        self.parts = torch.nn.ModuleDict({"decoder": self.decoder})
        """Modules that are saved and counted."""
        self.shared_modules = NO_MODULES
        if isinstance(settings, TuningSettings):
            self._choose_trainable(settings)
        self.answers: dict[str, Answers] = {}
        self.longest: dict[str, tuple[int, int]] = {}
        """The tokens in each task's longest training utterance, and in its longest answer."""
        self.usual_words: dict[str, int] = {}
        """The words in a typical utterance of each task's tersest intent."""
        self.learned: list[str] = []
        """The tasks whose training has ended."""
        self._latest: tuple[object, list[Example]] | None = None

    def _choose_trainable(self, settings: TuningSettings) -> None:
        if settings.tuning == "full":
            self.decoder.unfreeze(settings.train_embeddings, head=settings.train_embeddings)
        elif settings.tuning == "lora":
            add_lora(self.decoder.model, settings.lora_rank, 2 * settings.lora_rank)
        else:
            modules = self.decoder.new_modules(settings.prefix_length, settings.adapter_rank)
            self.parts["shared_modules"] = self.shared_modules = modules

    @classmethod
    def check(cls, settings: GenerativeSettings, backbone: Backbone) -> None:
        check_decoder(backbone)
        if settings.cuda_graphs is True and cls.loss is not GenerativeMethod.loss:
            raise InputError(f"For cuda_graphs, {cls.name} must override `losses`, not `loss`.")

    # What subclasses change

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        """Learn a task from its rows."""
        self.train(lesson, rows)

    def collate(self, rows: Sequence[Row], progress: float) -> Any:
        """A step's rows as tensors. `progress` is the share of the task done after the step."""
        answering = [self.answering(row, 1 / len(rows)) for row in rows]
        return collate(answering, self.decoder, self.static)

    def losses(self, batch: Any, task: str) -> Losses:
        """`loss`, and any terms of it to log, from tensors alone: see `StaticSteps`."""
        return {"loss": batch_loss(self.decoder, batch, self.modules(task))[0]}

    def loss(self, rows: Sequence[Row], lesson: Lesson, progress: float) -> Tensor:
        """One step's loss."""
        losses = self.losses(self.collate(rows, progress), lesson.name)
        loss = losses.pop("loss")
        lesson.log(**losses)
        return loss

    def modules(self, task: str) -> PrefixAdapter:
        """What is plugged into the decoder for a task."""
        return self.shared_modules

    def trained_parameters(self, task: str) -> Iterable[Any]:
        """Parameters, or AdamW's groups of them."""
        return trainable(self.parts)

    def around(self, task: str) -> tuple[str, str]:
        """The text before an utterance, with `{task}` for the task's name, and the text after."""
        return PROMPTS[self.context.target]

    # Learning

    def learn(self, lesson: Lesson) -> None:
        """A task that was learned before is continued, and keeps its old labels."""
        self.answers.setdefault(lesson.name, Answers(self.context.target)).add(lesson.train)
        prompt = self.prompt(lesson.name)
        rows = prompt.rows(lesson.train)
        lengths = [(len(row.utterance), len(row.answer)) for row in rows]
        utterances, answers = zip(self.longest.get(lesson.name, (0, 0)), *lengths, strict=True)
        self.longest[lesson.name] = max(utterances), max(answers)
        groups = by_intent(lesson.train).values()
        usual = min(median_low(words(row.text) for row in group) for group in groups)
        self.usual_words[lesson.name] = min(usual, self.usual_words.get(lesson.name, usual))
        lesson.notes["shortened_utterances"] = sum(
            self.shortened([row.text for row in lesson.train])
        )
        self._latest = None
        self.fit(lesson, rows)
        self.learned = list(self.answers)
        self._latest = None

    def batches(self, lesson: Lesson, rows: Sequence[Row]) -> list[list[Row]]:
        settings, rng = self.settings, self.rng(lesson.name, "batches")
        return shuffled_batches(rows, settings.batch_size, settings.epochs, rng, settings.min_steps)

    def train(self, lesson: Lesson, rows: Sequence[Row]) -> None:
        batches, parameters = self.batches(lesson, rows), list(self.trained_parameters(lesson.name))
        steps = [(batch, done / len(batches)) for done, batch in enumerate(batches, 1)]
        static = None
        if self.static:
            some = steps[:: len(steps) // SAMPLED_STEPS or 1]
            collated = ((len(step[0]), self.collate(*step)) for step in some)
            static = StaticSteps(partial(self.losses, task=lesson.name), flat(parameters), collated)
        for step in optimise(parameters, len(steps), self.settings.learning_rate, lesson):
            self._latest = None
            batch, progress = steps[step]
            if static:
                lesson.log(**static(len(batch), self.collate(batch, progress)))
            else:
                loss = self.loss(batch, lesson, progress)
                loss.backward()
                lesson.log(loss=loss)

    def answering(self, row: Row, weight: float = 1) -> Continuation:
        settings = self.settings
        return row.answering(weight * settings.sequence_weight, weight * settings.answer_weight)

    def prompt(self, task: str) -> Prompt:
        limits = self.settings.max_tokens, self.decoder.max_positions
        answers, cache = self.answers[task], self.context.cache
        return Prompt(task, self.around(task), answers, self.tokenizer, cache, *limits)

    # Predicting

    def answer(self, texts: Sequence[str], task: str, choose: Chooser = greedy) -> list[list[int]]:
        """What the model writes after each text and its question."""
        prompt, longest = self.prompt(task), self.longest[task][1]
        limit = longest if self.context.target == "intent" else min(2 * longest + 16, prompt.room)
        questions = [utterance + prompt.postfix for utterance in prompt.utterances(texts)]
        stop = at(prompt.end)
        return generate(
            self.decoder, prompt.prefix, questions, limit, stop, choose, self.modules(task)
        )

    def label(self, texts: Sequence[str], task: str, choose: Chooser = greedy) -> list[Example]:
        """Texts with the labels that the model writes for them."""
        answers = map(self.prompt(task).text, self.answer(texts, task, choose))
        return list(map(self.answers[task].read, answers, texts))

    def predict(self, texts: Sequence[str], task: str) -> list[Prediction]:
        """Greedy generation, which may write a label that does not exist."""
        key = (tuple(texts), task)
        self._latest = key, self.label(texts, task)
        return [Prediction(task, row.intent, row.slots) for row in self._latest[1]]

    def constrained(self, texts: Sequence[str], task: str) -> list[Prediction]:
        """Known intents only; or known slots only, with values that are in the text."""
        answers, (key, latest) = self.answers[task], self._latest or (None, [])
        free = latest if key == (tuple(texts), task) else self.label(texts, task)
        known = [answers.known(row) for row in free]
        strays = [text for text, row in zip(texts, known, strict=True) if row is None]
        choose = among(self.prompt(task).answer_tokens(list(answers.words.values())))
        again = iter(self.label(strays, task, choose))
        rows = [row or next(again) for row in known]
        return [Prediction(task, row.intent, row.slots) for row in rows]

    def familiarity(self, texts: Sequence[str], task: str) -> list[float]:
        """The geometric mean of the probabilities of a text's tokens, after the task's prompt."""
        rows = self.prompt(task).reconstructing(texts)
        totals = negative_log_likelihood(self.decoder, rows, self.modules(task)).cpu()
        return (-totals / torch.tensor([len(row.targets) for row in rows])).exp().tolist()

    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]:
        """Without a task, each text goes to the task under whose prompt it is likeliest."""
        fits = {name: self.familiarity(texts, name) for name in ([task] if task else self.answers)}
        best = [
            max((fit[index], name) for name, fit in fits.items()) for index in range(len(texts))
        ]
        routed = {
            name: [text for text, (_, chosen) in zip(texts, best, strict=True) if chosen == name]
            for name in fits
        }
        answers = {name: iter(self.constrained(some, name)) for name, some in routed.items()}
        return [next(answers[name])._replace(confidence=fit) for fit, name in best]

    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]:
        """The intents of the text's task, by the probability that the model writes each."""
        found = []
        for text, answer in zip(texts, self.serve(texts, task), strict=True):
            prompt, words = self.prompt(answer.task), self.answers[answer.task].words
            question = (*prompt.prefix, *prompt.utterances([text])[0], *prompt.postfix)
            rows = [
                Continuation(question, each) for each in prompt.answer_tokens([*words.values()])
            ]
            losses = negative_log_likelihood(self.decoder, rows, self.modules(answer.task))
            columns = [(answer.task, intent) for intent in words]
            found += best_columns((-losses).exp().cpu().numpy()[None], columns, count)
        return found

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        return self.prompt(next(iter(self.answers))).shortened(texts)

    def variants(self) -> dict[str, Predictor]:
        return {"constrained": self.constrained}

    # Saving

    def state(self) -> State:
        labels = {task: answers.words for task, answers in self.answers.items()}
        state = State(data={"words": labels, "longest": self.longest, "usual": self.usual_words})
        state.put("parts", self.parts)
        return state

    def restore(self, state: State) -> None:
        """A subclass that adds parts as it learns adds them again before calling this."""
        for task, labels in state.data["words"].items():
            self.answers[task] = Answers(self.context.target, labels)
        self.usual_words = state.data["usual"]
        self.longest = {task: tuple(pair) for task, pair in state.data["longest"].items()}
        self.learned = list(self.answers)
        state.fill("parts", self.parts)

    def footprint(self) -> Footprint:
        return Footprint(size(trainable(self.parts)), size(self.parts.parameters()))
