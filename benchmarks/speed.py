"""Times each fast path against a plain version or another library, using only `trainers`.

python -m benchmarks.speed [PART...] [--device cuda] [--encoder NAME] [--decoder NAME]
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from benchmarks.measure import RESULTS, machine, parse_parts, race, save
from benchmarks.plain import PlainDCL, PlainEncoder, plain_generate
from trainers.data.load import load_dataset
from trainers.data.spec import DataSpec
from trainers.data.task import Task
from trainers.methods.encoder.ple import balance, distillation_loss
from trainers.methods.encoder.prototypes import Episodes, similarity_loss
from trainers.methods.generative.answers import Answers
from trainers.methods.generative.replay import Pseudo
from trainers.methods.lesson import Lesson
from trainers.models.captured_encoder import Encode, training_encoder
from trainers.models.generation import BATCH_ROWS, generate, stop_at, top_k
from trainers.models.precision import resolve_precision
from trainers.options import Precision
from trainers.store.storage import Store
from trainers.stream.loop import build_method, run_stream
from trainers.stream.memory import set_up_memory
from trainers.stream.spec import make_spec
from trainers.training import optimise, sample, trainable

Figures = dict[str, Any]
ONNX_COPY = "Xenova/all-MiniLM-L6-v2"
"""The Hub repository with an ONNX export of the default encoder."""


@dataclass
class Bench:
    """The device, backbones and precision that a benchmark runs with."""

    device: str
    encoder: str
    decoder: str
    precision: Precision = "bfloat16"

    def build(self, name: str, preset: str = "small", **settings: Any) -> Any:
        backbone = self.encoder if name in ("ple-original", "frozen") else self.decoder
        spec = make_spec(
            name,
            [],
            preset=preset,
            overrides={"backbone": backbone, **settings},
            precision=self.precision,
        )
        return build_method(spec, self.device)

    def by_device(self, on_cpu: int, on_gpu: int) -> int:
        """Choose a count by device, since a GPU needs more work to be timed well."""
        return on_cpu if self.device == "cpu" else on_gpu


@cache
def tasks(benchmark: str) -> dict[str, Task]:
    return load_dataset(DataSpec.parse({"benchmark": benchmark}), 0).tasks


def versus(seconds: dict[str, float], count: int, unit: str) -> Figures:
    """Compare our rate with that of the fastest runner whose name starts with `peer`."""
    ours, peer = seconds["ours"], min(s for name, s in seconds.items() if name.startswith("peer"))
    rates = {f"ours_{unit}_per_second": count / ours, f"peer_{unit}_per_second": count / peer}
    return {**rates, "speed_up": peer / ours}


def stepper(
    parameters: Any, backward: Callable[[Any], Any], batches: Sequence
) -> Callable[[], None]:
    """A function that takes an optimiser step on each batch."""
    steps = optimise(parameters, 10**6, 1e-5, Lesson("", ()))
    next(steps)

    def run() -> None:
        for batch in batches:
            backward(batch)
            next(steps)

    run()  # warms up, and allocates the optimiser's state
    return run


def encoding(bench: Bench) -> Figures:
    """Time the encoding of CFID's test sets, including tokenising.

    Each peer is timed at the better of two batch sizes. ONNX Runtime runs in float32 on batches of
    equally long rows, so it needs no padding.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from sentence_transformers import SentenceTransformer

    encoders = {
        name: replace(bench, precision=name).build("frozen").encoder for name in get_args(Precision)
    }
    pool = [row.text for task in tasks("cfid-5").values() for row in task.test]
    texts = sample(pool, bench.by_device(3000, len(pool)), np.random.default_rng(0))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX_COPY, "onnx/model.onnx"), options)

    def on_onnx(batch: int) -> None:
        for _, group in groupby(sorted(encoders["float32"].tokens(texts), key=len), len):
            rows = np.array(list(group))
            for ids in np.split(rows, range(batch, len(rows), batch)):
                given = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
                session.run(None, {"input_ids": ids, **given})[0].mean(1)

    peer = SentenceTransformer(bench.encoder, device=bench.device)
    runners: dict[str, Any] = {name: partial(each.embed, texts) for name, each in encoders.items()}
    for rows in 32, 128:
        runners[f"sentence_transformers {rows}"] = partial(peer.encode, texts, batch_size=rows)
        runners[f"onnx_runtime {rows}"] = partial(on_onnx, rows)
    rates: Figures = {}
    for name, seconds in race(runners, 5).items():
        key = f"{name.split()[0]}_rows_per_second"
        rates[key] = max(rates.get(key, 0), len(texts) / seconds)
    return rates


def ple_step(bench: Bench) -> Figures:
    """Time PLE's step (distillation, replay and Pareto weights) on an episode of each CFID task."""
    method, rng = bench.build("ple-original"), np.random.default_rng(0)
    settings, student = method.settings, method.student
    sources = [Episodes(task.train, method.encoder, rng) for task in tasks("cfid-5").values()]
    batches = [
        (new.draw(settings.ways, settings.episode_shots), old.draw(settings.replay_ways, 2))
        for new, old in zip(sources, sources[1:] + sources[:1], strict=True)
    ]
    teacher = torch.randn(750, method.encoder.width, device=bench.device)

    def runner(encode_new: Encode, encode_old: Encode) -> Callable[[], None]:
        def backward(batch: Any) -> None:
            new, old = batch
            learning = distillation_loss(encode_new(new.tokens), teacher[new.indices])
            replay = similarity_loss(encode_old(old.tokens), old.members, settings.temperature)
            balance(learning, replay, trainable(student), settings.weighting)

        return stepper(trainable(student), backward, batches)

    plain = PlainEncoder(student, method.context)
    ours = [training_encoder(method.encoder, student) for _ in ("new", "old")]
    runners = {"ours": runner(*ours), "peer": runner(plain, plain)}
    return versus(race(runners, bench.by_device(2, 5)), len(batches), "steps")


def dcl_step(bench: Bench) -> Figures:
    """Time DCL's step at the paper's settings: 32 rows from eight tasks, five of them distilled."""
    method, rng = bench.build("dcl", "paper", dropout=0), np.random.default_rng(0)
    rows = []
    for name, task in tasks("dcl-intent").items():
        method.answers[name] = Answers("intent")
        method.answers[name].add(task.train)
        rows += method.prompt(name).rows(sample(task.train, 200, rng))
    batches = []
    for _ in range(bench.by_device(3, 20)):
        chosen = sample(rows, 32, rng)
        pseudo = [Pseudo(row, method.draw_from_prior(row.task, 1)[0]) for row in chosen[27:]]
        shifts = [None] * 27 + [shift for _, shift in pseudo]
        batches.append((chosen[:27] + method.add_teacher_states(pseudo), shifts))
    lesson = Lesson("", ())
    ours = stepper(
        trainable(method.parts), lambda b: method.loss(b[0], lesson, 0.5).backward(), batches
    )
    on_cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # before the peer exists
    peak = on_cpu if bench.device == "cpu" else torch.cuda.max_memory_allocated()
    plain = PlainDCL(method)
    peer = stepper(trainable(plain), lambda b: plain.loss(b[0], b[1], 0.5).backward(), batches)
    seconds = race({"ours": ours, "peer": peer}, bench.by_device(1, 3))
    return {**versus(seconds, 32 * len(batches), "rows"), "our_peak_gigabytes": peak / 1e9}


def paper_steps(bench: Bench) -> Figures:
    """Time DCL's first steps with the `paper` preset and GPT-2, on each full-size benchmark."""
    return {name: _first_steps(name, bench) for name in ("dcl-intent", "dcl-slot")}


class _EnoughError(Exception):
    """Raised to stop training after the steps that are timed."""


def _first_steps(benchmark: str, bench: Bench, count: int = 3) -> Figures:
    dataset, marks = load_dataset(DataSpec.parse({"benchmark": benchmark}), 0), []
    order = [dataset.tasks[name] for name in dataset.paper_orders[0]]
    method = build_method(
        make_spec("dcl", order, target=dataset.target, preset="paper", precision=bench.precision),
        bench.device,
    )

    def progress(phase: str, step: int, steps: int) -> None:
        marks.append(time.perf_counter())
        if step == count:
            raise _EnoughError

    lesson = Lesson(order[0].name, order[0].train, progress=progress)
    with suppress(_EnoughError):
        method.learn(lesson)
    return {
        "training_rows": sum(len(task.train) for task in order),
        "task": lesson.name,
        "losses": [loss for _, loss in lesson.history()["loss"]],
        "seconds_a_step": (marks[-1] - marks[0]) / (count - 1),
    }


def generation(bench: Bench) -> Figures:
    """Time the generation of answers and pseudo utterances for BANKING77.

    The model is first trained briefly, so that its outputs end. The peer's rows are sorted by
    length, as ours are, and it is timed at the better of two batch sizes.
    """
    method, task = bench.build("finetune", epochs=1, min_steps=1), tasks("dcl-intent")["BANKING77"]
    rng = np.random.default_rng(0)
    method.learn(Lesson(task.name, tuple(sample(task.train, bench.by_device(400, 4000), rng))))
    prompt, (longest, limit) = method.prompt(task.name), method.longest[task.name]
    texts = [row.text for row in sample(task.test, bench.by_device(256, 3000), rng)]
    model = method.context.backbone.load_model("AutoModelForCausalLM").to(bench.device)
    model.load_state_dict(method.decoder.model.state_dict())
    dtype = method.context.dtype
    blank, stop = [()] * (len(texts) // 2), [prompt.postfix[0], prompt.end]

    def our_samples() -> list[list[int]]:
        return generate(method.decoder, prompt.prefix, blank, longest, stop_at(*stop), top_k(50))

    def peer_samples(batch: int) -> None:
        rows = [prompt.prefix] * len(blank)
        plain_generate(model, rows, longest, stop, batch, dtype, do_sample=True, top_k=50)

    def peer_answers(batch: int) -> None:
        rows = [[*prompt.prefix, *u, *prompt.postfix] for u in prompt.utterances(texts)]
        plain_generate(
            model, sorted(rows, key=len), limit, [prompt.end], batch, dtype, do_sample=False
        )

    def against(ours: Callable[[], list[list[int]]], peer: Callable[[int], None]) -> Figures:
        lengths, most = list(map(len, ours())), BATCH_ROWS[bench.device]
        peers = {f"peer {rows}": partial(peer, rows) for rows in (most // 4, most)}
        seconds = race({"ours": ours, **peers}, 3)
        return {**versus(seconds, len(lengths), "rows"), "mean_tokens": float(np.mean(lengths))}

    return {
        "evaluation": against(partial(method.answer, texts, task.name), peer_answers),
        "pseudo_samples": against(our_samples, peer_samples),
    }


def growth(bench: Bench) -> Figures:
    """Measure how a PLE stream's time grows with ten times the rows, or ten times the tasks.

    The streams have few training steps, so that the work on rows dominates, and loading the model
    is not timed. `needed` is the growth in the number of rows that a stream must encode.
    """
    rows = tasks("dcl-intent")["SNIPS"].train
    settings = {"backbone": bench.encoder, "episodes": 2, "student_episodes": 2, "variant_rows": 1}

    def seconds(count: int, length: int) -> float:
        parts = [rows[start : start + length] for start in range(0, count * length, length)]
        made = {str(n): Task(str(n), part[::2], part[1::2]) for n, part in enumerate(parts)}
        spec = make_spec(
            "ple-original",
            list(made.values()),
            overrides=settings,
            test=False,
            precision=bench.precision,
        )
        marks: list[float] = []
        with tempfile.TemporaryDirectory() as folder:
            run_stream(
                spec, made, Store(folder), bench.device, lambda _: marks.append(time.perf_counter())
            )
        return marks[-1] - marks[0]

    seconds(1, 20)  # warms up
    usual = seconds(2, 200)
    return {
        "seconds": usual,
        "ten_times_the_rows": {"growth": seconds(2, 2000) / usual, "needed": 10},
        "ten_times_the_tasks": {"growth": seconds(20, 200) / usual, "needed": (20 * 21) / (2 * 3)},
    }


PARTS = {
    part.__name__: part for part in (dcl_step, encoding, ple_step, generation, growth, paper_steps)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--decoder", default="distilbert/distilgpt2")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--output", type=Path, default=RESULTS / "speed.json")
    options = parse_parts(parser, PARTS)
    precision = resolve_precision(options.precision, options.device)
    bench = Bench(options.device, options.encoder, options.decoder, precision)
    set_up_memory()
    where = {
        "machine": machine(options.device),
        "threads": torch.get_num_threads(),
        "precision": precision,
    }
    for name in options.parts:
        save(options.output, name, {**PARTS[name](bench), **where})


if __name__ == "__main__":
    main()
