"""Verdicts on the papers' claims, which `claims.yaml` lists, from the results of studies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from orchestrator.statistics.crossed import Grid


class Claim(NamedTuple):
    """A claim that a paired difference lies above, or below, some value."""

    text: str
    paper: float | None = None
    """The difference in the paper's own figures, if it gives them."""
    methods: tuple[str, ...] = ()
    """The difference is the first method's metric minus the second's. With one method, it is each
    seed's best order minus its worst. With none, the claim was not run."""
    metric: str = "score"
    above: float = 0
    below: float | None = None
    """If it is given, it takes the place of `above`."""

    def differences(self, study: Mapping[str, Any]) -> Grid:
        """The paired differences, from the JSON that `everlearn study` prints."""
        first, *second = (_grid(study["methods"][name], self.metric) for name in self.methods)
        if second:
            return first - second[0]
        orders, seeds = len(first.groups("orders")), first.groups("seeds").items()
        complete = {seed: scores for seed, scores in seeds if len(scores) == orders}
        return Grid({("all", seed): max(scores) - min(scores) for seed, scores in complete.items()})

    def verdict(self, interval: list[float] | None) -> str:
        """Only an interval that lies wholly on one side of the value decides a claim."""
        value = self.above if self.below is None else self.below
        if interval is None or interval[0] <= value <= interval[1]:
            return "undecided"
        return "supported" if (interval[0] > value) == (self.below is None) else "contradicted"


def claims_of(study: str) -> list[Claim]:
    listed = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text("utf-8"))
    return [Claim(**claim) for claim in listed[study]]


def _grid(method: Mapping[str, Any], metric: str) -> Grid:
    runs = method["runs"]
    return Grid({(tuple(run["tasks"]), run["seed"]): run["metrics"][metric] for run in runs})
