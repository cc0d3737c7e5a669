"""How far a sweep's choice falls short of its best trial, in simulation.

python -m benchmarks.selection [PART...]

Streams are drawn with the noise of recorded ones (`noise-lc` in experiments.toml).
Beside the product's rule stands a simpler one: trials share a grid of orders and seeds, are pruned
below the median, and the best mean wins. It is given at least as many streams.
"""

import argparse
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from benchmarks.experiments import result
from benchmarks.measure import RESULTS, parse_parts, save
from orchestrator.config import SweepConfig
from orchestrator.sweep import race

SWEEPS = 300
DEFAULTS = SweepConfig.parse({})
Cells = list[tuple[int, int]]


class Effects(NamedTuple):
    """Standard deviations of what a setting gains on the others."""

    setting: float
    order: float
    seed: float
    residual: float

    @classmethod
    def of(cls, scores: np.ndarray) -> Self:
        """By analysis of variance, from [settings, orders, seeds, ...]."""
        settings, orders, seeds = scores.shape[:3]
        gains = scores - scores.mean(0)
        own = gains.mean((1, 2), keepdims=True)
        by_order, by_seed = gains.mean(2, keepdims=True) - own, gains.mean(1, keepdims=True) - own

        def mean_square(effect: np.ndarray, levels: int, freedom: int) -> float:
            return np.square(effect).mean() * settings / (settings - 1) * levels / freedom

        rest = gains - own - by_order - by_seed
        residual = mean_square(rest, orders * seeds, (orders - 1) * (seeds - 1))
        order = max(mean_square(by_order, orders, orders - 1) - residual / seeds, 0)
        seed = max(mean_square(by_seed, seeds, seeds - 1) - residual / orders, 0)
        sampling = order / orders + seed / seeds + residual / (orders * seeds)
        setting = max(mean_square(own, 1, 1) - sampling, 0)
        return cls(*np.sqrt([setting, order, seed, residual]).tolist())

    def draw(self, rng: np.random.Generator, trials: int, cells: Cells, *more: int) -> np.ndarray:
        """[trials, cells, *more]."""
        orders, seeds = np.transpose(cells)
        found = rng.normal(0, self.residual, (trials, len(cells), *more))
        for deviation, levels in (
            (self.order, orders),
            (self.seed, seeds),
            (self.setting, 0 * seeds),
        ):
            found += rng.normal(0, deviation, (trials, levels.max() + 1, *more))[:, levels]
        return found


@dataclass(frozen=True)
class Noise:
    tasks: int
    stream: Effects
    """In the final score."""
    task: Effects
    """In one task's final score, beyond that."""
    midway: Effects
    """In the score in mid-stream, beyond that at the end."""

    @classmethod
    def recorded(cls, name: str) -> Self:
        arms = [method["runs"] for method in result(name)["methods"].values()]
        seeds, tasks = len({run["seed"] for run in arms[0]}), len(arms[0][0]["tasks"])
        shape = len(arms), -1, seeds
        runs = list(itertools.chain(*arms))
        finals = np.array([np.array(run["dev"][-1])[np.argsort(run["tasks"])] for run in runs])
        first = next(step for step in range(tasks) if race.can_be_judged(step, tasks))
        midway = np.array([np.mean(run["dev"][first - 1][:first]) for run in runs])
        means = finals.mean(1)
        apart = (finals - means[:, None]) * np.sqrt(tasks / (tasks - 1))
        parts = means.reshape(shape), apart.reshape(*shape, tasks), (midway - means).reshape(shape)
        return cls(tasks, *map(Effects.of, parts))

    def streams(self, rng: np.random.Generator, quality: np.ndarray, cells: Cells) -> np.ndarray:
        """[trials, cells, steps, tasks]. At each step, only the tasks so far are read."""
        count, tasks = len(quality), self.tasks
        means = quality[:, None] + self.stream._replace(setting=0).draw(rng, count, cells)
        apart = self.task.draw(rng, count, cells, tasks)
        finals = means[..., None] + apart - apart.mean(2, keepdims=True)
        left = np.arange(tasks)[::-1] / (tasks // 2)
        drift = self.midway.draw(rng, count, cells)[..., None] * left
        return finals[:, :, None] + drift[..., None]


def steps(streams: np.ndarray) -> list[list[float]]:
    """What is known of one trial after each task: the latest scores of each of its streams."""
    return [
        np.concatenate([*streams[:cell, -1], streams[cell, done - 1, :done]]).tolist()
        for cell in range(len(streams))
        for done in range(1, streams.shape[1] + 1)
    ]


def race_and_final(noise: Noise, quality: np.ndarray, rng: Any) -> tuple[int, float]:
    """The trial chosen by the product's rule, and the streams spent. Trial 0 is the defaults."""
    raced, final = DEFAULTS.orders, DEFAULTS.final_streams
    scores = noise.streams(rng, quality, [(cell, cell) for cell in range(raced + final)])
    values: dict[int, float] = {}
    spent = 0
    for trial, own in enumerate(map(steps, scores[:, :raced])):
        rival = steps(scores[max(values, key=values.__getitem__), :raced]) if values else []
        judged = (n for n in range(1, len(rival)) if race.can_be_judged(n, noise.tasks))
        stop = next((n for n in judged if race.is_beaten(own[n - 1], rival[n - 1])), len(own))
        spent += stop
        if stop == len(own):
            values[trial] = float(np.mean(own[-1]))
    rivals = sorted(values.keys() - {0}, key=lambda trial: -values[trial])[: race.FINALISTS]
    fresh = scores[:, raced:, -1].mean((1, 2))
    best = race.winner(values, {t: fresh[t] for t in rivals}, fresh[0], final / (raced + final))
    return best or 0, spent / noise.tasks + (len(rivals) + 1) * final * bool(rivals)


def median_rule(noise: Noise, quality: np.ndarray, rng: Any, cells: Cells) -> tuple[int, float]:
    """A trial stops below the median of three or more peers, if half a point behind the leader."""
    scores = noise.streams(rng, quality, cells)
    seen: list[list[float]] = [[] for _ in range(len(cells) * noise.tasks)]
    values: dict[int, float] = {}
    for trial, streams in enumerate(scores):
        for step, peers in enumerate(seen, 1):
            cell, done = divmod(step - 1, noise.tasks)
            value = streams[:cell, -1].mean(1).sum() + streams[cell, done, : done + 1].mean()
            value /= cell + 1
            judged = len(peers) >= 3 and race.can_be_judged(step, noise.tasks) and step < len(seen)
            hopeless = judged and value < min(np.median(peers), max(peers) - 0.5)
            peers.append(value)
            if hopeless:
                break
        else:
            values[trial] = value
    return max(values, key=values.__getitem__), sum(map(len, seen)) / noise.tasks


def simulate(noise: Noise, rule: Any, *more: Any, sweeps: int = SWEEPS) -> dict[str, float]:
    """Most settings lie near the best, and a few far below it, as on a parabola."""
    found = []
    for sweep in range(sweeps):
        rng = np.random.default_rng(sweep)
        quality = -noise.stream.setting * rng.chisquare(2, DEFAULTS.trials) / 2
        chosen, spent = rule(noise, quality, rng, *more)
        found.append((quality.max() - quality[chosen], quality[chosen] < quality[0], spent))
    shortfall, loses, streams = np.transpose(found)
    return {
        "shortfall": shortfall.mean(),
        "standard_error": shortfall.std() / sweeps**0.5,
        "loses_to_the_defaults": 100 * loses.mean(),
        "streams": streams.mean(),
    }


def compare(name: str) -> dict[str, Any]:
    noise = Noise.recorded(name)
    found = {"race_and_final": simulate(noise, race_and_final)}
    for seeds in 1, 3:
        for orders in itertools.count(1):
            cells = list(itertools.product(range(orders), range(seeds)))
            rough = simulate(noise, median_rule, cells, sweeps=SWEEPS // 10)
            if rough["streams"] >= found["race_and_final"]["streams"]:
                break
        found[f"median_rule_{seeds}"] = simulate(noise, median_rule, cells) | {"orders": orders}
    effects = {key: getattr(noise, key)._asdict() for key in ("stream", "task", "midway")}
    return {"sweeps": SWEEPS, "noise": effects, **found}


if __name__ == "__main__":
    for part in parse_parts(argparse.ArgumentParser(description=__doc__), ["lc"]).parts:
        save(RESULTS / "selection.json", part, compare(f"noise-{part}"))
