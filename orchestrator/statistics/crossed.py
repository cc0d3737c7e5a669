"""Inference from runs that cross task orders with seeds.

Runs that share an order or a seed are not independent: ten orders by three seeds hold only three
draws of the shots. So whole orders and whole seeds are resampled, never single runs.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
from scipy import optimize, special

ALPHA = 0.05
ROUNDING = 1e-9
"""Differences below this are floating-point error, as from adding scores in another order."""
EXACT_UNITS = 15
"""The permutation test is exact up to this many orders or seeds.

With more, it samples 2 ** 15 swaps.
"""

Factor = Literal["orders", "seeds"]
FACTORS: tuple[Factor, Factor] = ("orders", "seeds")
Cell = tuple[Hashable, Hashable]


class Grid:
    """One value for each run, by (order, seed).

    Runs may be missing, and None values are dropped.
    """

    def __init__(self, cells: Mapping[Any, float | None]) -> None:
        self.cells: dict[Cell, float] = {at: v for at, v in cells.items() if v is not None}

    def __sub__(self, other: "Grid") -> "Grid":
        """The paired differences, over the runs that both grids have."""
        return Grid({at: v - other.cells[at] for at, v in self.cells.items() if at in other.cells})

    def groups(self, factor: Factor) -> dict[Hashable, list[float]]:
        """The values for each order, or for each seed."""
        found = defaultdict(list)
        for at, value in self.cells.items():
            found[at[FACTORS.index(factor)]].append(value)
        return found

    def variance(self, factor: Factor) -> float | None:
        """The variance between runs that differ in this factor alone."""
        groups = self.groups("seeds" if factor == "orders" else "orders").values()
        degrees = sum(len(group) - 1 for group in groups)
        if not degrees:
            return None
        pooled = sum(len(group) * np.var(group) for group in groups) / degrees
        return float(pooled) if pooled > ROUNDING**2 else 0.0

    @cached_property
    def units(self) -> dict[Factor, list[list[float]]]:
        """The units to resample: for each factor that affects the values, the values grouped by it.

        The factor with fewer levels comes first. A factor without effect is left out: if the order
        changes nothing, ten orders are copies of one observation.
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
        """Whether each run has its own seed, and orders repeat only after all possible ones were
        used.
        """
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

        A missing run is imputed as its order's effect plus its seed's effect. Otherwise an order
        that lacks a good seed would look like a bad order.
        """
        groups = self.groups("orders")
        if (fit := self._additive_fit) is None:
            return {order: float(np.mean(values)) for order, values in groups.items()}
        effects = fit[0]
        means = effects[: len(groups)] + effects[len(groups) :].mean()
        return dict(zip(groups, means.round(10).tolist(), strict=True))

    def interval(self) -> list[float] | None:
        """The 95% confidence interval of the mean, or None if the values do not vary."""
        if self.mean is None or not self.units:
            return None
        margin = self._margin(ALPHA)
        return [self.mean - margin, self.mean + margin]

    def interval_p(self) -> float:
        """The smallest significance level at which the confidence interval excludes zero."""
        size, least = abs(self.mean or 0), 1e-12
        if size < ROUNDING or not self.units:
            return 1.0
        if self._margin(least) <= size:
            return least
        return float(optimize.brentq(lambda alpha: self._margin(alpha) - size, least, 1))

    def permutation_p(self) -> float:
        """The two-sided p-value of a sign-flip permutation test on paired differences.

        Flipping a sign swaps the two methods. Whole orders or whole seeds are swapped together.
        """
        totals = np.array([sum(group) for group in self._swap_units])
        if len(totals) <= EXACT_UNITS:
            swaps = np.array(list(product((0, 1), repeat=len(totals))))
        else:
            swaps = np.random.default_rng(0).integers(2, size=(2**EXACT_UNITS, len(totals)))
            swaps[:2] = [[0], [1]]  # Include the observed result and its mirror image.
        signs = 1 - 2 * swaps
        return float(np.mean(abs(signs @ totals) >= abs(totals.sum()) - ROUNDING))

    def least_p(self) -> float:
        """The permutation test's p-value if one method had won every run."""
        return least_p(len(self._swap_units))

    @property
    def _swap_units(self) -> list[list[float]]:
        """The groups that the permutation test swaps: those of the factor with more levels."""
        return max(self.units.values(), key=len, default=[list(self.cells.values())])

    def _margin(self, alpha: float) -> float:
        """The half-width of the confidence interval at level `alpha`.

        Each factor's error is scaled by its own t quantile, as in Banerjee's interval. Pooling the
        degrees of freedom instead would give too little coverage with few seeds.
        """
        squares = (special.stdtrit(df, alpha / 2) ** 2 * error for error, df in self._errors)
        return float(np.sqrt(sum(squares)))

    @cached_property
    def _errors(self) -> list[tuple[float, int]]:
        """Each factor's share of the mean's variance, and its degrees of freedom."""
        errors = [(_jackknife(groups), len(groups) - 1) for groups in self.units.values()]
        # Both jackknives include the residual variance, so subtract it once.
        if len(errors) == 2 and self._additive_fit:
            error, degrees = errors[1]
            errors[1] = max(error - self._additive_fit[1] / len(self.cells), 0), degrees
        return errors

    @cached_property
    def _additive_fit(self) -> tuple[np.ndarray, float] | None:
        """Fit value = order effect + seed effect by least squares.

        Returns the effects, orders before seeds, and the residual variance. Returns None if the two
        factors are confounded, as when each order has its own seed.
        """
        levels = [{level: n for n, level in enumerate(self.groups(f))} for f in FACTORS]
        degrees = len(self.cells) - sum(map(len, levels)) + 1
        if not self.cells or degrees < 0:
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
        return np.concatenate([effects[0], effects[1]]), float(left / max(degrees, 1))


def least_p(units: int) -> float:
    """The smallest p-value that a permutation test on this many orders or seeds can give."""
    return 2.0 ** (1 - min(units, EXACT_UNITS))


def _jackknife(groups: Sequence[Sequence[float]]) -> float:
    """The variance of the mean, from leaving out one group at a time."""
    totals, sizes = np.array([(sum(group), len(group)) for group in groups]).T
    return float((len(groups) - 1) * np.var((totals.sum() - totals) / (sizes.sum() - sizes)))


def paired_p(differences: Grid) -> float:
    """The p-value for the hypothesis that two methods are equally good over orders and seeds.

    Swapping whole orders ignores the variation between seeds, and a few seeds allow too few swaps
    of their own. The result is therefore never below the interval's p-value, which accounts for
    both.
    """
    return max(differences.permutation_p(), differences.interval_p())


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction for testing several hypotheses."""
    ranked = np.argsort(p_values, kind="stable")
    raised = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return [float(min(p, 1)) for p in raised[np.argsort(ranked)]]
