"""Made-up records and jobs, with known answers and no training."""

import numpy as np

from orchestrator.jobs import Job, Sweep, Trial
from trainers.data.orders import random_orders
from trainers.hashing import derive_rng
from trainers.stream.record import Features, FinalEvaluation, Record, Stage
from trainers.stream.spec import StreamSpec

NINE = ["CLINC150", "ATIS", "HWU64", "BANKING77", "MTOP", "SNIPS", "LEYZER", "MSLU", "TOP"]


def record(order, matrix, seed=0, method="m", test=True):
    """Row i of `matrix` holds the scores of the first tasks after task i."""
    spec = StreamSpec(
        method=method,
        settings={"backbone": "tiny", "learning_rate": 0.002},
        target="intent",
        order=tuple(order),
        data=dict.fromkeys(order, "0"),
        seed=seed,
        test=test,
        revision="0",
        code="0",
    )
    stages = []
    for task, row in zip(order, matrix, strict=False):
        scores = {t: {"score": s, "macro_f1": s} for t, s in zip(order, row, strict=False)}
        curve = [(5, 0.95 * np.mean(row)), (10, np.mean(row))] if row and None not in row else []
        stage = Stage(task=task, dev=scores, test=scores if test else {}, steps=10, curve=curve)
        stages.append(stage)
    return Record(spec=spec, stages=stages)


def stream(method, order, seed, level, forgets):
    """A stream whose tasks start near `level`, and lose about `forgets` points at each step."""
    start = {t: level + derive_rng(0, t, "").normal(0, 5) for t in order}
    start = {t: s + derive_rng(seed, t, method).normal(0, 2) for t, s in start.items()}
    rng, matrix, row = derive_rng(seed, "".join(order), method), [], []
    for task in order:
        row = [max(s - forgets * rng.normal(1, 1), 0) for s in row] + [min(start[task], 100)]
        matrix.append(row)
    run = record(order, matrix, seed, method)
    intents = [f"{order[0]}_intent_{i % 5}" for i in range(30)]
    points = (rng.normal(size=(30, 5)) + 4 * np.eye(5)[np.arange(30) % 5]).round(3).tolist()
    run.closing = FinalEvaluation(
        variants={"task_free": {t: {"score": 0.9 * s} for t, s in zip(order, row, strict=True)}},
        confusions={task: [(intents[0], intents[1], 7)] for task in order},
        features={task: Features(labels=intents, points=points) for task in order},
    )
    for stage in run.stages[1:]:
        stage.notes = {
            f"{kind}_dist_{n}": 20.5 * n for kind in ("pseudo", "real") for n in range(1, 5)
        }
        stage.notes["pseudo_rejected"] = 12.5
        stage.samples = [{"task": order[0], "text": f"play some {order[0]}", "label": intents[0]}]
    return run


def grid(methods, tasks=NINE, orders=10, seeds=3):
    """`methods` gives each one's (level, forgets)."""
    cells = [(order, seed) for order in random_orders(tasks, orders) for seed in range(seeds)]
    return {m: [stream(m, *cell, *traits) for cell in cells] for m, traits in methods.items()}


def save(store, kind, name, arms, sweep=None):
    for runs in arms.values():
        for run in runs:
            run.write(store / "streams" / run.spec.key)
    keys = {label: [run.spec.key for run in runs] for label, runs in arms.items()}
    key = f"{kind}-{len((store / 'jobs').names())}"
    job = Job(key=key, kind=kind, name=name, benchmark="made-up", arms=keys, sweep=sweep)
    job.write(store)
    return job


def search(count=40):
    """The learning rate matters most, and the method next. `rank` has no effect."""
    rng, trials = np.random.default_rng(0), []
    for number in range(count):
        params = {"method": ["ple", "modular"][rng.integers(2)], "dropout": rng.random()}
        params["learning_rate"] = 10 ** rng.uniform(-5, -1)
        score = 85 - 3 * (np.log10(params["learning_rate"]) + 3) ** 2 + rng.normal(0, 0.3)
        if params["method"] == "modular":
            params["rank"], score = int(rng.integers(4, 64)), score + 4
        state = "failed" if number == 5 else "pruned" if number % 4 == 3 else "complete"
        steps = range(1, {"failed": 1, "pruned": 4, "complete": 7}[state])
        values = [score, rng.random() * 5] if state == "complete" else []
        progress = [(step, score + 6 - step) for step in steps]
        error = "Out of memory" if state == "failed" else None
        trials.append(
            Trial(
                number=number,
                state=state,
                params=params,
                values=values,
                progress=progress,
                error=error,
            )
        )
    done = [trial for trial in trials if trial.values]
    return Sweep(
        objectives={"score": "maximize", "forgetting": "minimize"},
        trials=trials,
        best=max(done, key=lambda trial: trial.values[0]).number,
        pareto=[
            t.number
            for t in done
            if not any(o.values[0] > t.values[0] and o.values[1] < t.values[1] for o in done)
        ],
    )
