"""The base class of the generative methods, which train a language model to write each label."""

from collections.abc import Iterable, Sequence
from functools import partial
from statistics import median_low
from typing import Any, ClassVar

import torch
from torch import Tensor

from trainers.answering.answers import Ranked, best_columns
from trainers.data.task import Example, by_intent
from trainers.errors import InputError
from trainers.methods.base import Context, Prediction, Predictor, TorchMethod
from trainers.methods.generative.answers import Answers
from trainers.methods.generative.dcl_loss import lm_targets
from trainers.methods.generative.prompts import PROMPTS, Prompt, Row, words
from trainers.methods.generative.settings import GenerativeSettings, TuningSettings
from trainers.methods.lesson import Lesson
from trainers.methods.registry import is_capturable
from trainers.models.backbone import Backbone
from trainers.models.continuations import Continuation, batch_loss, collate, negative_log_likelihood
from trainers.models.cuda_graphs import SAMPLED_STEPS, Losses, StaticSteps
from trainers.models.decoder import Decoder, check_decoder
from trainers.models.generation import Chooser, constrained_to, generate, greedy, stop_at
from trainers.models.lora import add_lora
from trainers.models.prefix_adapter import NO_MODULES, PrefixAdapter
from trainers.store.state import State
from trainers.training import flat, optimise, shuffled_batches, trainable


class GenerativeMethod(TorchMethod):
    """Fine-tunes a causal language model on each task. Subclasses add ways to forget less.

    A subclass overrides `fit`, `modules` or the loss. To change the loss, override `loss`. To keep
    CUDA graphs usable, override `collate` and `losses` instead.
    """

    name = "generative"
    family = "generative"
    targets = ("intent", "slots")
    Settings: ClassVar[type[GenerativeSettings]] = TuningSettings

    def __init__(self, settings: GenerativeSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.curve_points = settings.curve_points
        graphs = settings.cuda_graphs
        self.static = is_capturable(self) if graphs == "auto" else graphs
        """Whether steps have fixed shapes, for CUDA graphs."""
        self.tokenizer = context.backbone.load_tokenizer()
        self.decoder = Decoder(
            context.backbone, context.device, settings.dropout, dtype=context.dtype
        )
        self.parts["decoder"] = self.decoder
        self.shared_modules = NO_MODULES
        """The prefix and adapters that all tasks share, if `tuning` is `prefix_adapter`."""
        if isinstance(settings, TuningSettings):
            self._choose_trainable(settings)
        self.answers: dict[str, Answers] = {}
        self.longest: dict[str, tuple[int, int]] = {}
        """For each task, the token counts of its longest utterance and of its longest answer."""
        self.usual_words: dict[str, int] = {}
        """For each task, the smallest of its intents' median utterance lengths, in words."""
        self.learned: list[str] = []
        """The tasks whose training has ended."""
        self._last_prediction: tuple[object, list[Example]] | None = None
        """The arguments and result of the last `predict`, which `constrained` reuses."""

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

    # Hooks for subclasses

    def fit(self, lesson: Lesson, rows: list[Row]) -> None:
        """Learn a task from its rows."""
        self.train(lesson, rows)

    def collate(self, rows: Sequence[Row], progress: float) -> Any:
        """Turn a step's rows into tensors.

        `progress` is the share of the task that is done after this step.
        """
        targets = [self.weighted_targets(row, 1 / len(rows)) for row in rows]
        return collate(targets, self.decoder, self.static)

    def losses(self, batch: Any, task: str) -> Losses:
        """Return the total loss under the key `loss`, with any other terms to log.

        It may be captured as a CUDA graph, so it must use only tensor operations. See
        `StaticSteps`.
        """
        return {"loss": batch_loss(self.decoder, batch, self.modules(task))[0]}

    def loss(self, rows: Sequence[Row], lesson: Lesson, progress: float) -> Tensor:
        """Compute one step's loss from its rows, and log the other terms."""
        losses = self.losses(self.collate(rows, progress), lesson.name)
        loss = losses.pop("loss")
        lesson.log(**losses)
        return loss

    def modules(self, task: str) -> PrefixAdapter:
        """The prefix and adapters that the decoder runs with for a task."""
        return self.shared_modules

    def trained_parameters(self, task: str) -> Iterable[Any]:
        """The parameters to optimise for a task, or AdamW parameter groups of them."""
        return trainable(self.parts)

    def prompt_template(self, task: str) -> tuple[str, str]:
        """The prompt's text before and after an utterance. `{task}` stands for the task's name."""
        return PROMPTS[self.context.target]

    # Learning

    def learn(self, lesson: Lesson) -> None:
        """Record the task's labels and lengths, then call `fit`.

        A task that was learned before is continued, and keeps its old labels.
        """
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
        self._last_prediction = None
        self.fit(lesson, rows)
        self.learned = list(self.answers)
        self._last_prediction = None

    def batches(self, lesson: Lesson, rows: Sequence[Row]) -> list[list[Row]]:
        """The rows of every training step of a task."""
        settings, rng = self.settings, self.rng(lesson.name, "batches")
        return shuffled_batches(rows, settings.batch_size, settings.epochs, rng, settings.min_steps)

    def train(self, lesson: Lesson, rows: Sequence[Row]) -> None:
        """Run the optimiser loop on the rows, with fixed shapes if `static` is set."""
        batches, parameters = self.batches(lesson, rows), list(self.trained_parameters(lesson.name))
        steps = [(batch, done / len(batches)) for done, batch in enumerate(batches, 1)]
        static = None
        if self.static:
            sampled = steps[:: max(1, len(steps) // SAMPLED_STEPS)]
            collated = ((len(step[0]), self.collate(*step)) for step in sampled)
            static = StaticSteps(partial(self.losses, task=lesson.name), flat(parameters), collated)
        for step in optimise(parameters, len(steps), self.settings.learning_rate, lesson):
            self._last_prediction = None
            batch, progress = steps[step]
            if static:
                lesson.log(**static(len(batch), self.collate(batch, progress)))
            else:
                loss = self.loss(batch, lesson, progress)
                loss.backward()
                lesson.log(loss=loss)

    def weighted_targets(self, row: Row, weight: float = 1) -> Continuation:
        """The row's targets for eq. 1, with the settings' weights multiplied by `weight`."""
        settings = self.settings
        return lm_targets(row, weight * settings.sequence_weight, weight * settings.answer_weight)

    def prompt(self, task: str) -> Prompt:
        limits = self.settings.max_tokens, self.decoder.max_positions
        answers, cache = self.answers[task], self.context.cache
        return Prompt(task, self.prompt_template(task), answers, self.tokenizer, cache, *limits)

    # Predicting

    def answer(self, texts: Sequence[str], task: str, choose: Chooser = greedy) -> list[list[int]]:
        """Generate the tokens of the answer for each text."""
        prompt, longest = self.prompt(task), self.longest[task][1]
        limit = longest if self.context.target == "intent" else min(2 * longest + 16, prompt.room)
        questions = [utterance + prompt.postfix for utterance in prompt.utterances(texts)]
        stop = stop_at(prompt.end)
        return generate(
            self.decoder, prompt.prefix, questions, limit, stop, choose, self.modules(task)
        )

    def label(self, texts: Sequence[str], task: str, choose: Chooser = greedy) -> list[Example]:
        """Return each text as an example with the label that the model generates."""
        answers = map(self.prompt(task).text, self.answer(texts, task, choose))
        return list(map(self.answers[task].read, answers, texts))

    def predict(self, texts: Sequence[str], task: str) -> list[Prediction]:
        """Predict by greedy generation, which may produce a label that does not exist."""
        key = (tuple(texts), task)
        self._last_prediction = key, self.label(texts, task)
        return [Prediction(task, row.intent, row.slots) for row in self._last_prediction[1]]

    def constrained(self, texts: Sequence[str], task: str) -> list[Prediction]:
        """Predict known labels only.

        An unknown intent is generated again, with decoding constrained to the known ones. Slots are
        dropped if their names are unknown or their values are not in the text.
        """
        answers, (key, latest) = self.answers[task], self._last_prediction or (None, [])
        unconstrained = latest if key == (tuple(texts), task) else self.label(texts, task)
        known = [answers.known(row) for row in unconstrained]
        invalid = [text for text, row in zip(texts, known, strict=True) if row is None]
        choose = constrained_to(self.prompt(task).answer_tokens(list(answers.words.values())))
        retried = iter(self.label(invalid, task, choose))
        rows = [row or next(retried) for row in known]
        return [Prediction(task, row.intent, row.slots) for row in rows]

    def inverse_perplexity(self, texts: Sequence[str], task: str) -> list[float]:
        """The geometric mean of each text's token probabilities after the task's prompt."""
        rows = self.prompt(task).utterance_targets(texts)
        totals = negative_log_likelihood(self.decoder, rows, self.modules(task)).cpu()
        return (-totals / torch.tensor([len(row.targets) for row in rows])).exp().tolist()

    def serve(self, texts: Sequence[str], task: str | None) -> list[Prediction]:
        """Route each text to the task under whose prompt it is likeliest, unless `task` is given.

        The confidence is the text's `inverse_perplexity` under that task.
        """
        likelihoods = {
            name: self.inverse_perplexity(texts, name)
            for name in ([task] if task else self.answers)
        }
        best = [
            max((values[index], name) for name, values in likelihoods.items())
            for index in range(len(texts))
        ]
        routed = {
            name: [text for text, (_, chosen) in zip(texts, best, strict=True) if chosen == name]
            for name in likelihoods
        }
        answers = {name: iter(self.constrained(some, name)) for name, some in routed.items()}
        return [next(answers[name])._replace(confidence=value) for value, name in best]

    def rank(self, texts: Sequence[str], task: str | None, count: int) -> list[list[Ranked]]:
        """Rank the intents of each text's task by the probability that the model generates them."""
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
        state = super().state()
        state.data |= {"words": labels, "longest": self.longest, "usual": self.usual_words}
        return state

    def restore(self, state: State) -> None:
        for task, labels in state.data["words"].items():
            self.answers[task] = Answers(self.context.target, labels)
        self.usual_words = state.data["usual"]
        self.longest = {task: tuple(pair) for task, pair in state.data["longest"].items()}
        self.learned = list(self.answers)
        super().restore(state)
