"""Inference from runs that cross task orders with seeds.

Runs that share an order or a seed are not independent: ten orders by three seeds hold only three
draws of the shots. So whole orders and whole seeds are resampled, never single runs.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import optimize, special

ALPHA = 0.05
ROUNDING = 1e-9
"""Means of the same scores in another order differ by less than this."""
EXACT_UNITS = 15
"""Up to so many orders or seeds every swap is tried; beyond, as many random ones."""

Factor = Literal["orders", "seeds"]
FACTORS: tuple[Factor, Factor] = ("orders", "seeds")
Cell = tuple[Hashable, Hashable]


class Grid:
    """One figure of each run, by (order, seed). Runs may be missing, and figures None."""

    def __init__(self, cells: Mapping[Any, float | None]) -> None:
        self.cells: dict[Cell, float] = {at: v for at, v in cells.items() if v is not None}

    def __sub__(self, other: "Grid") -> "Grid":
        """The differences of the runs that both have."""
        return Grid({at: v - other.cells[at] for at, v in self.cells.items() if at in other.cells})

    def groups(self, factor: Factor) -> dict[Hashable, list[float]]:
        found = defaultdict(list)
        for at, value in self.cells.items():
            found[at[FACTORS.index(factor)]].append(value)
        return found

    def variance(self, factor: Factor) -> float | None:
        """The variance between runs that differ in this factor alone."""
        groups = self.groups("seeds" if factor == "orders" else "orders").values()
        freedom = sum(len(group) - 1 for group in groups)
        if not freedom:
            return None
        pooled = sum(len(group) * np.var(group) for group in groups) / freedom
        return float(pooled) if pooled > ROUNDING**2 else 0.0

    @cached_property
    def units(self) -> dict[Factor, list[list[float]]]:
        """The values grouped by each factor that makes a difference, the one with fewer first.

        If the order changes nothing, ten orders are ten copies of one observation, not ten.
        """
        if self._is_independent:
            values = list(self.cells.values())
            return {"seeds": [[value] for value in values]} if np.ptp(values) > ROUNDING else {}
        varying = [f for f in FACTORS if len(self.groups(f)) > 1 and self.variance(f) != 0]
        if len(varying) == 1:
            return {varying[0]: [[float(np.mean(g))] for g in self.groups(varying[0]).values()]}
        varying.sort(key=lambda factor: len(self.groups(factor)))
        return {factor: list(self.groups(factor).values()) for factor in varying}

    @property
    def _is_independent(self) -> bool:
        """Each run has its own seed, and an order comes again only when all have come."""
        orders = list(self.groups("orders"))
        if not orders or len(self.groups("seeds")) < len(self.cells):
            return False
        every = math.factorial(len(orders[0])) if isinstance(orders[0], tuple) else None
        return len(orders) in (len(self.cells), every)

    @cached_property
    def mean(self) -> float | None:
        groups = next(iter(self.units.values()), [list(self.cells.values())])
        return float(np.concatenate(groups).mean()) if self.cells else None

    def order_means(self) -> dict[Any, float]:
        """Each order's mean over the seeds.

        A missing run is taken as its order's effect plus its seed's: otherwise an order that lacks
        a lucky seed would pass for a bad order.
        """
        groups = self.groups("orders")
        if (fit := self._additive) is None:
            return {order: float(np.mean(values)) for order, values in groups.items()}
        effects = fit[0]
        means = effects[: len(groups)] + effects[len(groups) :].mean()
        return dict(zip(groups, means.round(10).tolist(), strict=True))

    def interval(self) -> list[float] | None:
        """The 95% interval of the mean. None if nothing varied: that is one observation."""
        if self.mean is None or not self.units:
            return None
        margin = self._margin(ALPHA)
        return [self.mean - margin, self.mean + margin]

    def interval_p(self) -> float:
        """The level at which the interval just reaches zero."""
        size, least = abs(self.mean or 0), 1e-12
        if size < ROUNDING or not self.units:
            return 1.0
        if self._margin(least) <= size:
            return least
        return float(optimize.brentq(lambda alpha: self._margin(alpha) - size, least, 1))

    def permutation_p(self) -> float:
        """For differences: the two-sided p of swapping two methods in whole orders or seeds."""
        totals = np.array([sum(group) for group in self._swapped])
        if len(totals) <= EXACT_UNITS:
            swaps = np.arange(2 ** len(totals))[:, None] >> np.arange(len(totals)) & 1
        else:
            swaps = np.random.default_rng(0).integers(2, size=(2**EXACT_UNITS, len(totals)))
            swaps[:2] = [[0], [1]]
        return float(np.mean(abs((1 - 2 * swaps) @ totals) >= abs(totals.sum()) - ROUNDING))

    def least_p(self) -> float:
        """The p of the permutation test if one method won every run."""
        return least_p(len(self._swapped))

    @property
    def _swapped(self) -> list[list[float]]:
        return max(self.units.values(), key=len, default=[list(self.cells.values())])

    def _margin(self, alpha: float) -> float:
        """Each factor's error is scaled by its own t quantile, as in Banerjee's interval.

        Pooling the degrees of freedom instead covers too seldom when there are few seeds.
        """
        squares = (special.stdtrit(df, alpha / 2) ** 2 * error for error, df in self._errors)
        return float(np.sqrt(sum(squares)))

    @cached_property
    def _errors(self) -> list[tuple[float, int]]:
        """Each factor's share of the mean's variance, and its degrees of freedom."""
        errors = [(_jackknife(groups), len(groups) - 1) for groups in self.units.values()]
        if len(errors) == 2 and self._additive:  # both jackknives have counted the residual
            error, freedom = errors[1]
            errors[1] = max(error - self._additive[1] / len(self.cells), 0), freedom
        return errors

    @cached_property
    def _additive(self) -> tuple[np.ndarray, float] | None:
        """The effects of the orders and then the seeds, and the variance that they leave.

        None if the runs cannot tell the two apart, as when each order has a seed of its own.
        """
        levels = [{level: n for n, level in enumerate(self.groups(f))} for f in FACTORS]
        freedom = len(self.cells) - sum(map(len, levels)) + 1
        if not self.cells or freedom < 0:
            return None
        many, few = (0, 1) if len(levels[0]) >= len(levels[1]) else (1, 0)
        group, other = (np.array([levels[i][at[i]] for at in self.cells]) for i in (many, few))
        # Centring within the factor of more levels leaves a small regression, on the other alone.
        table = np.column_stack([np.eye(len(levels[few]))[other], list(self.cells.values())])
        means = np.zeros((len(levels[many]), table.shape[1]))
        np.add.at(means, group, table)
        means /= np.bincount(group)[:, None]
        design, values = np.hsplit(table - means[group], [-1])
        fitted, _, rank, _ = np.linalg.lstsq(design, values[:, 0], rcond=ROUNDING)
        if rank < len(fitted) - 1:
            return None
        effects = {few: fitted, many: means[:, -1] - means[:, :-1] @ fitted}
        left = np.square(values[:, 0] - design @ fitted).sum()
        return np.concatenate([effects[0], effects[1]]), float(left / max(freedom, 1))


def least_p(units: int) -> float:
    """The least p of a permutation test on so many orders or seeds."""
    return 2.0 ** (1 - min(units, EXACT_UNITS))


def _jackknife(groups: Sequence[Sequence[float]]) -> float:
    """The variance of the mean, from leaving out one group at a time."""
    totals, sizes = np.array([(sum(group), len(group)) for group in groups]).T
    return float((len(groups) - 1) * np.var((totals.sum() - totals) / (sizes.sum() - sizes)))


def paired_p(differences: Grid) -> float:
    """The p of "two methods are equally good on average, over orders and seeds".

    Swapping whole orders is blind to a lucky draw of seeds, and three seeds allow too few swaps of
    their own. So the result is never below the p of the interval, which counts both.
    """
    return max(differences.permutation_p(), differences.interval_p())


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction for testing several hypotheses."""
    ranked = np.argsort(p_values, kind="stable")
    raised = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return [float(min(p, 1)) for p in raised[np.argsort(ranked)]]
