"""Checks whether a study has enough runs for any of its tests to be significant."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from orchestrator.display import warn
from orchestrator.pairing import Cell, orders_of
from orchestrator.statistics.crossed import ALPHA, holm, least_p

Pair = tuple[str, str]


def compared(labels: Collection[str], against: str | None) -> list[Pair]:
    """The pairs to test: all pairs, or `against` with each of the others."""
    if against and against in labels:
        return [(against, other) for other in labels if other != against]
    return list(combinations(labels, 2))


def can_pass(least_p_values: Sequence[float]) -> list[bool]:
    """Whether each test, at its smallest p-value, is significant after Holm's correction."""
    return [p <= ALPHA for p in holm(least_p_values)]


def power_notes(possible: Mapping[Pair, bool]) -> list[str]:
    """A note on the comparisons that cannot be significant, with the number of runs they need."""
    if not (underpowered := [pair for pair, passes in possible.items() if not passes]):
        return []
    needed = math.ceil(1 + math.log2(len(possible) / ALPHA))
    which = "any test"
    if len(underpowered) < len(possible):
        which = "the test of " + ", ".join(f"{a} against {b}" for a, b in underpowered)
    return [
        f"Too few runs for {which} ever to pass at the {ALPHA:.0%} level. That takes {needed} "
        f"seeds, or {needed} orders if the order changes the scores."
    ]


def warn_if_too_small(
    ignores_order: Mapping[str, bool], cells: Sequence[Cell], against: str | None = None
) -> list[str]:
    """Warn, before anything runs, of comparisons that cannot be significant. Returns the warnings.

    Between two methods whose results do not depend on the order, only the seeds count.
    """
    orders, seeds = len(orders_of(cells)), len({seed for _, seed in cells})
    pairs = compared(ignores_order, against)
    counts = [seeds if all(map(ignores_order.get, pair)) else max(orders, seeds) for pair in pairs]
    notes = power_notes(dict(zip(pairs, can_pass(list(map(least_p, counts))), strict=True)))
    for note in notes:
        warn(note)
    return notes
