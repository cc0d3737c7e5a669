"""The task loop: learn, evaluate, checkpoint. Every method and experiment goes through it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch

from trainers.data.task import Example, Task
from trainers.errors import InputError
from trainers.hashing import digest
from trainers.methods.base import Context, Method, Prediction, give_lesson, initialise
from trainers.methods.lesson import MAIN_PHASE, Lesson
from trainers.methods.registry import find_method, plugin_digest
from trainers.models.backbone import Backbone
from trainers.models.precision import DTYPES
from trainers.store.cache import Cache
from trainers.store.stopwatch import Stopwatch
from trainers.store.storage import Store
from trainers.stream.checkpoints import Checkpoints
from trainers.stream.evaluation import add_calibration, add_diagnostics, diversity, predict, score
from trainers.stream.record import (
    TRAINED,
    EvalSplit,
    FinalEvaluation,
    Record,
    Stage,
    stream_folder,
    trained_files,
)
from trainers.stream.spec import StreamSpec
from trainers.training import seeded


class Progress(NamedTuple):
    """How far a stream has come, as it is reported to a watcher."""

    done: int
    """The number of tasks that have been learned and scored."""
    task: str
    phase: str
    """`learning`, `scoring`, `saved`, `waiting`, or a method's own phase, such as `teacher`."""
    step: int = 0
    steps: int = 0


Watcher = Callable[[Progress], None]


def run_stream(
    spec: StreamSpec,
    tasks: Mapping[str, Task],
    store: Store,
    device: str = "cpu",
    watch: Watcher = lambda progress: None,
) -> Record:
    """Run a stream to its end and return its record. It resumes from an intact checkpoint.

    `watch` is called after every step, and may raise an exception to stop the stream.
    """
    for name in spec.order:
        if tasks[name].digest != spec.data[name]:
            raise InputError(f"The data of {name} is not the data that this run was set up with.")
    folder = stream_folder(store, spec.key)
    waiting = partial(watch, Progress(0, spec.order[0], "waiting"))
    with folder.lock("stream", waiting), seeded(spec.seed, "", "stream"):
        checkpoints = Checkpoints(folder)
        record = checkpoints.latest()
        if record and record.finished:
            return record
        if not (record and (state := checkpoints.load(record))):
            record, state = Record(spec=spec, closing=FinalEvaluation()), None
        record.spec, record.device, stopwatch = spec, device, Stopwatch()

        def report(phase: str, step: int = 0, steps: int = 0) -> None:
            done = len(record.stages)
            task = spec.order[done - 1 if phase == "saved" else done]
            with stopwatch.paused():
                watch(Progress(done, task, phase, step, steps))

        kind = torch.device(device).type
        scope = digest(spec.code, spec.revision, kind, spec.precision, spec.salt)
        cache = Cache(store / "cache" / scope, lambda: report("waiting"), stopwatch=stopwatch)
        method = build_method(spec, device, cache)
        record.plugin = plugin_digest(type(method))
        if state:
            method.restore(state)
        del state
        while not record.finished:
            seen = [tasks[name] for name in spec.order[: len(record.stages) + 1]]
            record.stages.append(_StageRunner(method, record, seen, report, stopwatch).run())
            # An object store has no locks, so another worker on this stream may be ahead.
            stored = checkpoints.latest()
            if stored and stored.finished:
                return stored
            if not stored or len(stored.stages) < len(record.stages):
                if trained := {f"{scope}/{name}" for name in cache.trained}:
                    folder.write_json(TRAINED, sorted(trained | trained_files(folder)))
                checkpoints.save(record, method.state(), incremental=method.isolated)
            report("saved")
        return record


def build_method(spec: StreamSpec, device: str = "cpu", cache: Cache | None = None) -> Method:
    """Return the spec's method, untrained."""
    kind = find_method(spec.method)
    settings = kind.Settings.parse(spec.settings)
    backbone = Backbone.find(settings.backbone, spec.revision)
    where, dtype = torch.device(device), DTYPES[spec.precision]
    context = Context(
        backbone, spec.seed, spec.target, where, cache or Cache(), dtype, spec.protocol
    )
    return initialise(kind, settings, context)


@dataclass
class _StageRunner:
    """Runs one stage of a stream: learns the last of the `seen` tasks, then scores all of them."""

    method: Method
    record: Record
    seen: Sequence[Task]
    report: Callable[..., None]
    stopwatch: Stopwatch

    def run(self) -> Stage:
        task, spec = self.seen[-1], self.record.spec
        self.stage = stage = Stage(task=task.name)
        self.final = len(self.seen) == len(spec.order)
        lesson = Lesson(task.name, task.train, task.dev, self.final, self._progress)
        started, reused = self.stopwatch.seconds, self.stopwatch.reused_seconds
        stage.history = give_lesson(self.method, lesson)
        stage.notes, stage.samples = lesson.notes, lesson.samples
        if lesson.pseudo_texts:
            stage.notes |= diversity(lesson.pseudo_texts, self.seen)
        stage.seconds = self.stopwatch.seconds - started - stage.scoring_seconds
        stage.reused_seconds = self.stopwatch.reused_seconds - reused
        stage.footprint = self.method.footprint()._asdict()
        if self.final or not self.method.learns_at_end:
            self._score("dev")
            self._add_curve_point()
            if spec.test:
                self._score("test")
        if self.final:
            with self._scoring():
                for each in self.seen:
                    add_calibration(self.method, each, self.record.closing)
        return stage

    def _progress(self, phase: str, step: int, steps: int) -> None:
        """Report a training step, and score on dev at `curve_points` evenly spaced steps."""
        self.report(phase, step, steps)
        if phase == MAIN_PHASE:
            self.stage.steps += 1
            points = self.method.curve_points
            if step < steps and step * points // steps > (step - 1) * points // steps:
                self._score("dev")
                self._add_curve_point()

    def _add_curve_point(self) -> None:
        if (latest := self.stage.score("dev")) is not None:
            self.stage.curve.append((self.stage.steps, latest))

    def _score(self, split: EvalSplit) -> None:
        """Score the tasks seen so far on a split, and put the scores into the stage."""
        method, spec, found = self.method, self.record.spec, {}
        is_final_test = self.final and split == "test"
        # An isolated method cannot change its scores on old tasks, so they are copied. That needs
        # the task to be given: otherwise a new intent can attract the rows of an old one.
        unchanged = method.isolated and spec.protocol == "task" and not is_final_test
        rows: list[Example] = []
        predictions: list[Prediction] = []
        with self._scoring():
            for index, task in enumerate(self.seen):
                self.report("scoring", index, len(self.seen))
                if unchanged and task is not self.seen[-1]:
                    found[task.name] = getattr(self.record.stages[-1], split)[task.name]
                    continue
                own, predicted = getattr(task, split), predict(method, task, split)
                found[task.name] = score(own, predicted, spec.target)
                rows, predictions = rows + list(own), predictions + predicted
                if is_final_test:
                    add_diagnostics(method, task, predicted, self.record.closing)
        setattr(self.stage, split, found)
        if spec.protocol == "class":
            self.stage.pooled[split] = score(rows, predictions, spec.target)

    @contextmanager
    def _scoring(self) -> Iterator[None]:
        """Count the time of the block as scoring time."""
        started = self.stopwatch.seconds
        yield
        self.stage.scoring_seconds += self.stopwatch.seconds - started
