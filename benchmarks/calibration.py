"""Simulate studies with a known truth, to see how often the intervals and tests are right.

python -m benchmarks.calibration [STUDIES]
"""

import sys
from typing import NamedTuple

import numpy as np

from orchestrator.statistics.crossed import ALPHA, Grid, paired_p


class Scenario(NamedTuple):
    """The standard deviations of the difference between two methods, and the study's shape."""

    order: float
    seed: float
    residual: float
    orders: int = 10
    seeds: int = 3
    missing: float = 0
    skewed: bool = False


SCENARIOS = {
    "Both methods ignore the order": Scenario(0, 1, 0),
    "Seeds matter most": Scenario(0.3, 1, 0.3),
    "Orders matter most": Scenario(2, 0.3, 0.5),
    "Both matter": Scenario(1, 1, 1),
    "Only noise": Scenario(0, 0, 1),
    "Both, a fifth of the runs failed": Scenario(1, 1, 1, missing=0.2),
    "Both, skewed (exponential) effects": Scenario(1, 1, 1, skewed=True),
    "Both, 10 orders × 10 seeds": Scenario(1, 1, 1, seeds=10),
}


def simulate(scenario: Scenario, rng: np.random.Generator) -> dict[tuple[int, ...], float]:
    """One study's differences, whose true mean is zero."""

    def draw(*shape: int) -> np.ndarray:
        return rng.exponential(size=shape) - 1 if scenario.skewed else rng.normal(size=shape)

    values = scenario.order * draw(scenario.orders, 1) + scenario.seed * draw(1, scenario.seeds)
    values += scenario.residual * draw(*values.shape)
    return {at: float(v) for at, v in np.ndenumerate(values) if rng.random() >= scenario.missing}


def rates(scenario: Scenario, studies: int) -> dict[str, float]:
    """Percentages of the studies. `naive` is the false positives of taking runs as independent."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(studies):
        cells = simulate(scenario, rng)
        low, high = Grid(cells).interval() or (np.nan, np.nan)
        shifted = Grid({at: value + 3 for at, value in cells.items()})
        independent = Grid({(at, 0): value for at, value in cells.items()})
        p_values = paired_p(Grid(cells)), paired_p(shifted), independent.interval_p()
        outcomes.append([low <= 0 <= high, *(p <= ALPHA for p in p_values)])
    names = "coverage", "false positives", "finds 3 points", "naive"
    return dict(zip(names, (100 * np.mean(outcomes, axis=0)).round(1).tolist(), strict=True))


if __name__ == "__main__":
    for name, scenario in SCENARIOS.items():
        print(name, rates(scenario, int(sys.argv[1]) if sys.argv[1:] else 2000), flush=True)
